"""Decides which resource runs next, and why."""
