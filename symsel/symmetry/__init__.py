"""Symmetry groups."""
