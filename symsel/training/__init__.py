"""Turning a run into a trained network and its outcome."""
