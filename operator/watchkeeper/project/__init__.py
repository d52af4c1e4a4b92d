"""An operator's project on disk: its layout, watches.yaml, CRDs, samples and roles."""
