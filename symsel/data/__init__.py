"""Data sets: reading, splitting and scaling them."""
