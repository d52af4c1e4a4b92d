"""Patches for races that only the fast engine is quick enough to lose."""
