"""Calls Python reconcilers."""
