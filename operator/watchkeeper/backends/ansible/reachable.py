"""The files that a role or playbook may use, judged by the names in its text, and what they mention."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.ansible.search_paths import roles_path
from watchkeeper.project.watches.model import Watch

_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_NAME = re.compile(r"[\w.-]+")
_TEMPLATED_PARTS = ("tasks", "handlers", "defaults", "vars", "templates", "meta")
_LARGEST_FILE = 1 << 20
_META = re.compile(r"""(?<![\w./-])meta(\.(name|namespace)\b|\[\s*['"](name|namespace)['"]\s*\])""")


def reachable_files(content: Role | Playbook, roles_flag: str | None) -> Iterator[tuple[Path, str]]:
    """Yield each file with its text: the content's, and those of every role or file that they name."""
    folders = roles_path(content, roles_flag)
    if isinstance(content, Playbook):
        beside = content.path.parent
        folders += [beside, beside.parent, *(beside / part for part in ("roles", *_TEMPLATED_PARTS))]
    unread = {entry for folder in folders for entry in _entries(folder)} - {content.path}
    waiting = [content.path]
    while waiting:
        for file in _files(waiting.pop()):
            with suppress(OSError):
                if file.stat().st_size <= _LARGEST_FILE:
                    text = _COMMENT.sub("", file.read_text(encoding="utf-8", errors="replace"))
                    yield file, text
                    names = set(_NAME.findall(text))
                    named = {entry for entry in unread if entry.name in names}
                    unread -= named
                    waiting += named


def sources_of(content: Role | Playbook, roles_flag: str | None) -> set[Path]:
    """Return the files that the content may use, with the whole folder in place of a role's files."""
    files = (file for file, _ in reachable_files(content, roles_flag) if content.path not in file.parents)
    places = {next((up for up in file.parents if up.parent.name == "roles"), file) for file in files}
    return places | {content.path}


def _entries(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
        if folder.name == "roles":  # They may be grouped in folders, as in `v2/deploy`.
            entries += [tasks.parent for tasks in folder.glob("*/*/tasks")]
    except OSError:
        return []
    return entries


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for part in _TEMPLATED_PARTS for file in (path / part).rglob("*") if file.is_file()]


def wants_legacy_meta(watch: Watch, roles_flag: str | None = None) -> bool:
    """Tell whether it is written for operator-sdk 0.x, whose `meta` became `ansible_operator_meta`."""
    if (chosen := AnsibleOptions.of(watch).legacy_meta) is not None:
        return chosen
    texts = (text for content in contents_of(watch) for _, text in reachable_files(content, roles_flag))
    return any(map(_META.search, texts))


def contents_of(watch: Watch) -> list[Role | Playbook]:
    """Return what the watch runs to reconcile and to finalize."""
    both = (watch.content, watch.finalizer and watch.finalizer.content)
    return [content for content in both if isinstance(content, Role | Playbook)]
