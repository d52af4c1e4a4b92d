"""`operator validate`: the checks that belong to no backend."""
