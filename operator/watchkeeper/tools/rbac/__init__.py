"""`operator rbac`: the least role that covers what the operator is seen to do."""
