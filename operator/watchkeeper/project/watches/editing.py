"""Adds to watches.yaml, leaving what is written there as it is."""

from typing import Any

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.layout import WATCHES
from watchkeeper.project.project import Project
from watchkeeper.project.watches.schema import SCHEMA_FILE, schema_text
from watchkeeper.project.yaml_text import Document

_MODELINE = "# yaml-language-server: $schema="


def add_entry(project: Project, gvk: GVK, keys: Obj) -> None:
    """Add an entry for the kind, or these keys to the one that it has."""
    if found := _find(project, gvk):
        document, index = found
        for key, value in keys.items():
            spelling = _spelling(document.get(index), key)
            if isinstance(value, list):
                document.append([index, spelling], value)
            else:
                document.put([index, spelling], value)
        project.files.write(WATCHES, document.text)
    else:
        with project.editing(WATCHES) as document:
            document.append([], [gvk._asdict() | keys])


def write_schema(project: Project) -> None:
    """Write the JSON Schema, and point editors to it unless the file names a schema already."""
    text = project.files.read(WATCHES)
    project.files.write(SCHEMA_FILE, schema_text())
    if _MODELINE not in text:
        project.files.write(WATCHES, f"{_MODELINE}./{SCHEMA_FILE}\n{text}")


def _find(project: Project, gvk: GVK) -> tuple[Document, int] | None:
    text = project.files.read(WATCHES)
    for position, entries in enumerate(load_documents(text, WATCHES)):
        for index, entry in enumerate(entries or ()):
            if entry and gvk == tuple(entry.get(_spelling(entry, key)) or "" for key in GVK._fields):
                return Document(text, WATCHES, position), index
    return None


def _spelling(entry: dict[Any, Any], key: str) -> str:
    return next((each for each in entry if str(each).lower() == key.lower()), key)
