flavour: default
