"""What we learn inside Ansible that its events don't show: the `omission` and `places` of an `Exit`.

They go through a file, since a task may run in the run's process, in a worker or in another ansible-playbook.
"""

import json
import os
from pathlib import Path
from typing import Any

FILE_VARIABLE = "WATCHKEEPER_FINDINGS_FILE"


def note_omission(sentence: str | None, key: str = "") -> None:
    """An omission that has a key is withdrawn by noting None under that key."""
    _note("omission", key or sentence, sentence)


def note_place(task_uuid: str, error: str, place: str) -> None:
    _note("place", task_uuid, [error, place])


def _note(*finding: object) -> None:
    if path := os.environ.get(FILE_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(json.dumps(finding) + "\n")


def read(path: Path) -> dict[str, Any]:
    """The file is made before the run, so that its loss is not taken for a whole run."""
    found: dict[str, dict[str, Any]] = {"omission": {}, "place": {}}
    try:
        for kind, key, value in map(json.loads, path.read_bytes().splitlines()):
            found[kind][key] = value
    except (OSError, ValueError):
        return {"omission": "the record of what the run left out was lost"}
    return {"omission": next(filter(None, found["omission"].values()), None), "places": found["place"]}
