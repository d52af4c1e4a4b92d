"""Which fields of Kubernetes' own types hold quantities, such as `500m` or `2`.

The official models declare them as plain text, so that only their names tell them apart.
"""

from collections.abc import Sequence

MAPS = frozenset(
    {"limits", "requests", "overhead", "podFixed", "capacity", "allocatable", "allocatedResources"}
    | {"hard", "used", "default", "defaultRequest", "max", "min", "maxLimitRequestRatio"}
)
SCALARS = frozenset({"sizeLimit", "divisor", "averageValue", "tolerance", "maximumVolumeSize"})
# `value` is a quantity only in these types, which stand in the fields `target` and `current`.
METRIC_TYPES = ("MetricTarget", "MetricValueStatus")

PATTERN = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"


def is_quantity(path: Sequence[str | int]) -> bool:
    parent, name = ["", "", *path][-2:]
    return parent in MAPS or name in SCALARS or (name == "value" and parent in ("target", "current"))
