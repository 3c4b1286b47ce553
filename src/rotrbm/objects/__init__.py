"""Objects in a field, from masks or points."""
