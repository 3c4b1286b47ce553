"""How large and how bright each object is."""
