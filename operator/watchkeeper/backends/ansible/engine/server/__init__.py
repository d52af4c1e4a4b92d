"""What runs in the engine's own processes: a supervisor, its server, and a child for each run."""
