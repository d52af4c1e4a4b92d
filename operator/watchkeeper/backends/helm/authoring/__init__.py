"""What the authoring commands need of a chart: fetching, checks, a schema and permissions."""
