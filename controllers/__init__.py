"""The examples that are written in Python."""
