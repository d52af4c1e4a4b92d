"""A chart on disk, and the values that it is given."""
