"""Keeps a Helm release for each resource."""
