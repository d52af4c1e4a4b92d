"""`operator plan --all`: a plan for every live resource, with those that change alike in one group."""
