"""The key `patches`: changes to what a chart renders, before Helm stores or applies it."""
