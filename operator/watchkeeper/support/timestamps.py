"""Times in UTC as RFC 3339 text, which is how Kubernetes writes them."""

import functools
import time
from datetime import UTC, datetime


def timestamp(moment: datetime | None = None, *, precision: str = "seconds") -> str:
    """Format a moment in UTC, by default the present one. `precision` is `isoformat`'s `timespec`."""
    if moment is None and precision == "seconds":
        return _of_second(int(time.time()))
    return (moment or datetime.now(UTC)).isoformat(timespec=precision).replace("+00:00", "Z")


@functools.lru_cache(maxsize=1)
def _of_second(second: int) -> str:
    return timestamp(datetime.fromtimestamp(second, UTC))
