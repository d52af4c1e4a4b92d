"""`make soak`: ordinary use under seeded faults, and then an audit."""
