"""What the controller writes on a resource: conditions, the record, finalizers and Events."""
