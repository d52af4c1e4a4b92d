"""What the authoring commands need of a chart: fetching, updates, checks, a schema and permissions."""
