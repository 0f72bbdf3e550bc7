"""The `rapidash` family: the paper's network, on positions and a grid of orientations."""
