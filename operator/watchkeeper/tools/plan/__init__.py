"""`operator plan`: a real run whose writes are all dry runs."""
