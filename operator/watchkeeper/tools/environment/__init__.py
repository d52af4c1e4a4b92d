"""Gives a run on the user's machine what the project's pod has: its packages and its variables."""
