"""`operator generate chart`: a Helm chart that installs the operator, made from its manifests."""
