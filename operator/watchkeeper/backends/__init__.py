"""Each backend makes the cluster match one resource."""
