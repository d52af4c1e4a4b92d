"""What we learn inside Ansible that its events don't show: the later fields of an `Exit`.

They go through a file, since a task may run in the run's process, in a worker or in another ansible-playbook.
"""

import json
import os
from pathlib import Path
from typing import Any

FILE_VARIABLE = "WATCHKEEPER_FINDINGS_FILE"
_OUTPUT_SUFFIX = ".output"


def note_omission(sentence: str | None, key: str = "") -> None:
    """An omission that has a key is withdrawn by noting None under that key."""
    _note("omission", key or sentence, sentence)


def note_place(task_uuid: str, error: str, place: str) -> None:
    _note("place", task_uuid, [error, place])


def note_play_end(task_uuid: str) -> None:
    _note("play_end", task_uuid, None)


def note_ending(outcome: str, message: str | None, after: float | None, task_uuid: str) -> None:
    _note("ending", task_uuid, {"outcome": outcome, "message": message, "after": after, "task": task_uuid})


def note_output(text: str, is_secret: bool, error: str | None) -> None:
    """It has a file of its own, since a loop may set a long value many times and only the last counts."""
    if path := os.environ.get(FILE_VARIABLE):
        draft = Path(f"{path}.{os.getpid()}")  # The workers of several hosts may write at once.
        draft.write_text(json.dumps({"json": text, "is_secret": is_secret, "error": error}), encoding="utf-8")
        draft.replace(path + _OUTPUT_SUFFIX)


def has_ending() -> bool:
    try:
        path = os.environ[FILE_VARIABLE]  # This is asked after each task, and the file is mostly empty.
        return os.stat(path).st_size > 0 and b'\n["ending",' in b"\n" + Path(path).read_bytes()  # noqa: PTH116
    except (KeyError, OSError):
        return False


def _note(*finding: object) -> None:
    if path := os.environ.get(FILE_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(json.dumps(finding) + "\n")


def read(path: Path) -> dict[str, Any]:
    """The file is made before the run, so that its loss is not taken for a whole run."""
    found: dict[str, dict[str, Any]] = {"omission": {}, "place": {}, "play_end": {}, "ending": {}}
    try:
        for kind, key, value in map(json.loads, path.read_bytes().splitlines()):
            found[kind][key] = value
    except (OSError, ValueError):
        found["omission"] = {"": "the record of what the run left out was lost"}
    output = Path(f"{path}{_OUTPUT_SUFFIX}")
    return {
        "step_output": json.loads(output.read_bytes()) if output.exists() else None,
        "omission": next(filter(None, found["omission"].values()), None),
        "places": found["place"],
        "play_ends": list(found["play_end"]),
        "ending": next(iter(found["ending"].values()), None),
    }
