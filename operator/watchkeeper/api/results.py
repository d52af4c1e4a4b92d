"""The ways in which a reconciler ends, other than by plain success or a crash."""

import math
from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Requeue:
    """Return this to succeed and be called again. From a finalizer, it also keeps the resource."""

    after: float | timedelta  # A number is seconds.

    def __post_init__(self) -> None:
        if not math.isfinite(self.seconds):
            raise ValueError(f"cannot requeue after {self.after} seconds")

    @property
    def seconds(self) -> float:
        """A time that has passed means at once."""
        return max(self.after.total_seconds() if isinstance(self.after, timedelta) else float(self.after), 0)


class TemporaryError(Exception):
    """Fail with this message and no traceback, and be retried with backoff."""


class PermanentError(Exception):
    """Fail with this message, and don't be retried until something changes, such as the spec."""
