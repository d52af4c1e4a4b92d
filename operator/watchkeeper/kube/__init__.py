"""Credentials, client, discovery and watches for the Kubernetes API."""
