"""How many watches fit in the limit of open files. Each watch keeps one connection open."""

import resource
from contextlib import suppress

_ENOUGH = 65_536  # Some programs that a run starts close every descriptor up to the limit, one by one.
_FOR_RUNS_AND_SERVERS = 256


def raise_limit() -> None:
    """Raise the soft limit of open files, as Go programs do. The usual 1,024 only protects select()."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _ENOUGH:
        with suppress(ValueError, OSError):  # macOS has a ceiling of its own.
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _ENOUGH else _ENOUGH, hard))


def room_for_watches() -> int:
    limit = _limit()
    return limit - min(_FOR_RUNS_AND_SERVERS, limit // 2)


def shortage(watches: int) -> str | None:
    if watches <= room_for_watches():
        return None
    return (
        f"{watches} watches, one for each kind in each namespace, do not fit in the limit of {_limit()} open "
        f"files; raise it (`ulimit -n`) to {watches + _FOR_RUNS_AND_SERVERS} or more, name fewer namespaces "
        "in WATCH_NAMESPACE, or leave that empty to watch them all with one watch for each kind"
    )


def _limit() -> int:
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _ENOUGH if soft < 0 else soft
