"""matrix.yaml to a plan."""
