"""`operator up local`: the operator on a person's machine."""
