"""What the authoring commands need of handlers: CRDs from their models, their rules, and starters."""
