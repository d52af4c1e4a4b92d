"""The record of work that a run left out and that its events don't show, such as after `meta: end_play`.

It is a file, because a task may run in the run's process, in a worker or under another ansible-playbook.
"""

import json
import os
from pathlib import Path

FILE_VARIABLE = "WATCHKEEPER_OMISSIONS_FILE"


def note(sentence: str | None, key: str = "") -> None:
    """Record an omission. One that has a key is withdrawn by noting None under that key."""
    if path := os.environ.get(FILE_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(json.dumps([key or sentence, sentence]) + "\n")


def first(path: Path) -> str | None:
    """Return the first omission that stands. The file is made before the run, so its loss is noticed."""
    try:
        noted: dict[str, str | None] = dict(map(json.loads, path.read_bytes().splitlines()))
    except (OSError, ValueError):
        return "the record of what the run left out was lost"
    return next(filter(None, noted.values()), None)
