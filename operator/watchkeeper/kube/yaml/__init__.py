"""YAML as kubectl, Helm and the API server read it."""
