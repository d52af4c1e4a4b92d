"""Makes and applies the kinds of patch that the API server takes. No I/O."""
