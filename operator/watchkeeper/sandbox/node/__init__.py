"""A node on which pods run without containers. Kubernetes' own scheduler and controllers drive them."""
