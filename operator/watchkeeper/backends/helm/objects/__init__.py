"""A release's live objects: where they are, how they have drifted, and their repair."""
