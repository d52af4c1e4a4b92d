"""The clusters that a suite can run on: a sandbox, or one that the user names."""
