"""Carries out the steps of scenarios."""
