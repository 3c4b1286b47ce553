"""What is in a set: its map, outliers, look-alikes and poses."""
