"""Brings a new revision to the resources that exist, a few at a time."""
