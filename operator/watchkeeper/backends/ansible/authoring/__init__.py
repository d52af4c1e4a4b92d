"""What the authoring commands need of a role: checks, and a schema from its argument specs."""
