"""Data sets, their splits, and batches of their structures."""
