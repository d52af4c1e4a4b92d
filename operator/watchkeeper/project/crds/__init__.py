"""A project's CRDs."""
