"""The model of watches.yaml, and its loader."""
