"""The spec: YAML in, a typed schema and a list of runs out."""
