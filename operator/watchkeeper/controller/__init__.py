"""Decides when a resource runs, and records how the run went."""
