"""Tables: a file in, a DataFrame out, and the one join of a table to images."""
