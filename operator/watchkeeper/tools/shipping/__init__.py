"""Build an operator's image, and put it into a cluster or take it out."""
