"""The `irreps` family: message passing on features of given e3nn irreps."""
