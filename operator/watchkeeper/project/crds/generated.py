"""Writes generated parts into a CRD's file, and keeps what the user wrote there."""

from typing import Any

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.crds.merging import UNKNOWN, Merge
from watchkeeper.project.project import Project
from watchkeeper.project.yaml_text import Document
from watchkeeper.support.errors import UserError, abridged

# kubectl and kustomize ignore a file with this ending.
RECORD_SUFFIX = ".generated"
_HEADER = "# What `operator generate manifests` last generated. It tells your edits apart, so commit it.\n"
_MOST_PLACES = 20


class GeneratedCrd:
    """One CRD, and the record of what was last generated for it."""

    def __init__(self, project: Project, path: str, spec: Obj, *, discard_edits: bool) -> None:
        self._files = project.files
        self._path = path
        self._discard_edits = discard_edits
        name = f"{spec['group']}_{spec['names']['kind'].lower()}"
        self._record_path = f"{project.layout.crds}/.{name}{RECORD_SUFFIX}"
        self.is_disputed = False

    def merged(self, part: str, present: Any, new: Obj, *, assumed: Any = UNKNOWN) -> Obj:
        """Return what the file should hold. `assumed` stands in for the record of the last result."""
        before = self._record().get(part, UNKNOWN) if assumed is UNKNOWN else assumed
        self.record(part, new)
        if self._discard_edits or not isinstance(present, dict):
            return new
        merge = Merge()
        result: Obj = merge.value(before, present, new, () if part == "spec" else (part,))
        self.is_disputed = bool(merge.disputed)
        for places, text in (
            (merge.kept if before != new else [], "keeps what was written there by hand"),
            (
                merge.disputed,
                "keeps these, though the models or argument specs say otherwise; to follow those, "
                "correct the file or run `operator generate manifests --discard-edits`",
            ),
            (merge.dropped, "loses your edits to these, since they were removed or given another type"),
        ):
            if places:
                lines = [f"{self._path} {text}:", *abridged(places, _MOST_PLACES)]
                self._files.notes.append("\n  ".join(lines))
        return result

    def record(self, part: str, generated: Obj) -> None:
        record = self._record()
        if record.get(part) != generated:
            self._files.write(self._record_path, _HEADER + dump(record | {part: generated}))

    def _record(self) -> Obj:
        if not self._files.exists(self._record_path):
            return {}
        try:
            record = Document(self._files.read(self._record_path), self._record_path).get()
        except UserError:
            record = None
        if not isinstance(record, dict) or not all(isinstance(part, dict) for part in record.values()):
            raise UserError(f"{self._record_path} is damaged; restore it or delete it, which loses no edit")
        return record
