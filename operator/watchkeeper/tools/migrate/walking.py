"""Finds a project's own text files, wherever it keeps them."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

_SKIPPED = ("vendor", "node_modules", "site-packages", "ansible_collections")
_LARGEST_FILE = 4 << 20


def texts_under(
    root: Path, suffixes: tuple[str, ...], skipped: Collection[Path]
) -> Iterator[tuple[Path, str]]:
    """Yield each file with its text, apart from the `skipped` files and folders, and what others wrote."""
    for folder, names, files in os.walk(root.resolve()):
        kept = (name for name in names if not name.startswith(".") and name not in _SKIPPED)
        names[:] = sorted(name for name in kept if Path(folder, name) not in skipped)
        for file in (Path(folder, name) for name in sorted(files) if name.endswith(suffixes)):
            if file not in skipped and os.access(file, os.R_OK) and file.stat().st_size <= _LARGEST_FILE:
                yield file, file.read_text("utf-8-sig", "replace")
