"""Wires one operator process."""
