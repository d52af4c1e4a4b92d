"""Times in UTC as RFC 3339 text, which is how Kubernetes writes them."""

from datetime import UTC, datetime


def timestamp(moment: datetime | None = None, *, precision: str = "seconds") -> str:
    """Format a moment in UTC, by default the present one. `precision` is `isoformat`'s `timespec`."""
    return (moment or datetime.now(UTC)).isoformat(timespec=precision).replace("+00:00", "Z")
