"""What authors of Python operators import, through the top-level package."""
