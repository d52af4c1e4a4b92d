"""Whole-operator benchmarks. Each module in SUITES has `async def run(bench)`."""

SUITES = (
    "ansible",
    "helm",
    "values",
    "python",
    "webhooks",
    "scale",
    "fleet",
    "waiting",
    "sharding",
    "node",
    "release",
)
