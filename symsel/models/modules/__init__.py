"""The user's own torch modules as candidates, with or without a symmetry that symsel adds."""
