"""Lists and watches of one kind, and the cache that they feed."""
