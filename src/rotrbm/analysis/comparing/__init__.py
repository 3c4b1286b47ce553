"""Whether groups differ, and in what."""
