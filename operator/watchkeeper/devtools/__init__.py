"""Tools for operator authors: plan, test, rbac and explain."""
