"""Tests and fits on plain arrays, which know nothing of wells or controls."""
