"""Keeps the process's memory from growing through the fragmentation of malloc's heap."""

import asyncio.selector_events
import asyncio.sslproto
import ctypes
import os
import platform

_M_MMAP_THRESHOLD = -3
_MMAP_THRESHOLD = 128 << 10
_READ_BYTES = 64 << 10


def limit_fragmentation() -> None:
    """Pin glibc's mmap threshold, which otherwise rises until large blocks leave holes in the heap."""
    # asyncio allocates 256 KiB for each read, which would cost an mmap each, and for each TLS connection.
    asyncio.selector_events._SelectorTransport.max_size = _READ_BYTES  # type: ignore[attr-defined]
    asyncio.sslproto.SSLProtocol.max_size = _READ_BYTES
    is_chosen = "MALLOC_MMAP_THRESHOLD_" in os.environ or "mmap_threshold" in os.getenv("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] == "glibc" and not is_chosen:
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD)
