"""Checks for plugins and networks. Each is one line in a test, and raises `AssertionError`."""

from symsel.testing.contracts import check_criterion, check_dataset, check_family
from symsel.testing.equivariance import check_equivariance

__all__ = ["check_criterion", "check_dataset", "check_equivariance", "check_family"]
