"""The key `driftDetection`."""

from dataclasses import dataclass

from watchkeeper.project.watches.keys import Keys


@dataclass(frozen=True)
class DriftDetection(Keys):
    """Which changes to owned objects are left as they are."""
