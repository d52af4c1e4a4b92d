"""Stages each edit with its reason, and keeps the lines of edits and notes right as files change."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import yaml

from watchkeeper.backends.authoring import Finding
from watchkeeper.project.files import Files
from watchkeeper.project.yaml_text import Document, KeyPath
from watchkeeper.support.errors import UserError
from watchkeeper.tools.migrate.report import BY_HAND, Edit, Note, Report, changes, moved

_RELEASED = re.compile(r"\d+\.\d+\.\d+.*clusterserviceversion")


@dataclass(frozen=True)
class _Change:
    path: str
    reason: str
    before: str
    after: str


class Journal:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._changes: list[_Change] = []
        self._notes: list[tuple[Note, str | None]] = []  # With the text that its line is in, if edited.

    def edit(self, path: str, text: str | None, reason: str) -> None:
        """Give a file this text, or with None remove it."""
        before = self.files.read(path) if self.files.exists(path) else ""
        if text is None:
            self.files.remove(path)
        elif text != before:
            self.files.write(path, text)
        if (text or "") != before:
            self._changes.append(_Change(path, reason, before, text or ""))

    def edit_yaml(
        self, path: str, index: int, reason: str, change: Callable[[Document], None], line: int
    ) -> None:
        """Edit one document of a file. If that is not safe, leave it to the user at that line."""
        before = self.files.read(path)
        document = Document(before, path, index)
        try:
            change(document)
        except UserError as error:
            self.by_hand(path, line, f"{reason} This edit was not made: {error}.")
            return
        if _RELEASED.search(path):
            added = (each[2:].strip() for each in changes(before, document.text)[2] if each.startswith("+"))
            advice = f"{reason} This file is of a release, so make the edit in that of the next."
            self.by_hand(path, line, advice, ", ".join(added))
            return
        if "clusterserviceversion" in path:
            reason += " If this file is generated, edit its source too."
        self.edit(path, document.text if before.endswith("\n") else document.text.removesuffix("\n"), reason)

    def note(self, topic: str, path: str, line: int, advice: str, quote: str = "") -> None:
        """The line is one of the file with the edits made so far."""
        text = self.files.read(path) if path in self.files.changed else None
        self._notes.append((Note(topic, path, line, advice, quote), text))

    def by_hand(self, path: str, line: int, advice: str, quote: str = "") -> None:
        self.note(BY_HAND, path, line, advice, quote)

    def add(self, topic: str, findings: Iterable[Finding]) -> None:
        for each in findings:
            self.note(topic, self.path_of(each.file), each.line, each.advice, each.quote)

    def path_of(self, file: os.PathLike[str]) -> str:
        return os.path.relpath(os.path.realpath(file), os.path.realpath(self.files.root))

    def report(self, *, is_saved: bool) -> Report:
        """Each line is one of the file as it is on disk: with the edits if they are saved, else without."""
        first = {change.path: change.before for change in reversed(self._changes)}
        on_disk = {change.path: change.after for change in self._changes} if is_saved else first
        report = Report()
        for change in self._changes:
            old_line, new_line, diff = changes(change.before, change.after)
            line, text = (new_line, change.after) if is_saved else (old_line, change.before)
            report.edits.append(
                Edit(change.path, moved(line, text, on_disk[change.path]), change.reason, diff)
            )
        for note, seen in self._notes:
            line = note.line
            if note.path in on_disk:
                line = moved(line, first[note.path] if seen is None else seen, on_disk[note.path])
            report.notes.append(replace(note, line=line))
        return report


def line_of(text: str, index: int, path: KeyPath) -> int:
    """Return the line of a key in one document of the text, or of the nearest above it that is there."""
    node = list(yaml.compose_all(text, yaml.SafeLoader))[index]
    line = node.start_mark.line
    for step in path:
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        else:
            children = {number: (item, item) for number, item in enumerate(node.value)}
        if not isinstance(node, yaml.CollectionNode) or step not in children:
            break
        start, node = children[step]
        line = start.start_mark.line
    return int(line) + 1
