"""Patches that only save time on the fast engine. Any of them can be left out."""
