"""How recipe 1 prepares images. Saved models depend on every line, so nothing here may change."""
