"""What the controller shows of a resource: its conditions and Events."""
