"""Makes a fork copy fewer of the server's pages, or copy them early. Each copy costs a page fault."""

import contextlib
import ctypes
import mmap
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

Span = tuple[int, int]  # An address and a length.

_LIBC = ctypes.CDLL(None)
_MADV_POPULATE_WRITE = 23  # From Linux 5.14. It changes no content.
_WRITABLE = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) rw-p", re.MULTILINE)
# In the top byte of a page's entry, the highest bit means present and the lowest means not shared.
_OWN_PAGES = re.compile(b"[%s]+" % bytes(range(0x81, 0x100, 2)))

# How Python's allocator lays out small objects.
_POOL_BYTES = 16 << 10
_BLOCK_SIZES = range(48, 513, 16)
_EMPTY_BYTES = sys.getsizeof(b"")
_MOST_BLOCKS = 50_000

_LARGE_FRAME = 33_000  # In pointers: just over 256 KiB, so its block is twice that.

_fillers: list[bytes] = []


def fill_gaps() -> None:
    """Use up the gaps between the server's objects, or a run would put a few of its own into each page."""
    _fillers.clear()
    for size in _BLOCK_SIZES:
        in_a_row, last = 0, 0
        for _ in range(_MOST_BLOCKS):
            _fillers.append(filler := bytes(size - _EMPTY_BYTES))
            in_a_row, last = in_a_row + 1 if id(filler) == last + size else 0, id(filler)
            if in_a_row >= _POOL_BYTES // size - 3:  # That was a new pool, so no gap is left.
                break
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        _LIBC.malloc_trim(0)


def in_one_stack_block(function: Callable[[], object]) -> None:
    """Call it from a frame so large that its block has room for all the frames above.

    Python keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a call crosses their edge.
    """

    def call() -> None:
        function()

    call.__code__ = call.__code__.replace(co_stacksize=_LARGE_FRAME)
    call()


def written() -> list[Span]:
    """The pages that this process has had to copy."""
    try:
        return list(_written())
    except OSError:
        return []


def _written() -> Iterator[Span]:
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        for addresses in _WRITABLE.findall(Path("/proc/self/maps").read_text(errors="replace")):
            first, end = (int(address, 16) // mmap.PAGESIZE for address in addresses)
            pagemap.seek(first * 8)
            top_bytes = pagemap.read((end - first) * 8)[7 if sys.byteorder == "little" else 0 :: 8]
            for pages in _OWN_PAGES.finditer(top_bytes):
                yield (first + pages.start()) * mmap.PAGESIZE, len(pages[0]) * mmap.PAGESIZE


def copy_now(spans: list[Span]) -> None:
    """A span that is not mapped here is refused, which does no harm."""
    for address, length in spans:
        _LIBC.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), _MADV_POPULATE_WRITE)
