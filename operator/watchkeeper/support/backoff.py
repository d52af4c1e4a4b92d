"""Waits that grow with each failure."""

import random


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Return the wait after this many failures in a row, spread so that retries don't come in waves."""
    return min(first * 2.0 ** min(failures - 1, 32), longest) * random.uniform(0.9, 1.1)
