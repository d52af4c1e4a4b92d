"""The objects that a resource owns or reads: watching them, and deciding whether one may be deleted."""
