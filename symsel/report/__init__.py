"""A comparison, written out in each format."""
