"""What to tell the user when the temp folder takes no more."""

import os
import shutil
from pathlib import Path

_NEARLY_NOTHING = 512 * 1024  # Less than one packed module needs.


def explain(cause: object) -> str:
    folder = os.environ.get("TMPDIR", "/tmp")
    return (
        f"cannot write to the temp folder {folder} ({getattr(cause, 'strerror', cause)}); "
        "free some space, mount a larger writable volume there, or point TMPDIR at one"
    )


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _NEARLY_NOTHING
