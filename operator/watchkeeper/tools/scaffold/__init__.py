"""Makes projects and manifests."""
