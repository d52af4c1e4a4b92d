dependencies: [{role: base, flavour: dependency}]
