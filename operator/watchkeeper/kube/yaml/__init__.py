"""The one place that reads and writes YAML, by the rules of kubectl, Helm and the API server."""
