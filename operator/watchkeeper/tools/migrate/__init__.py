"""`operator migrate`: makes the edits that an operator-sdk project needs, and lists what else differs."""
