"""The Kubernetes API as one run sees it: identity, ownership and the ledger."""
