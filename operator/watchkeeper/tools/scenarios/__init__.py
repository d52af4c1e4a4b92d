"""`operator test`: scenarios and the checks of samples, on a sandbox."""
