"""Adds to watches.yaml, leaving what is written there as it is."""

from typing import Any

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.layout import PROJECT_FILE, WATCHES
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Chart, Handler
from watchkeeper.project.yaml_text import Document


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


def backend_of(project: Project, gvk: GVK | None = None) -> str:
    """Return the type of the kind's content; else the project's plugin, or the type of its first entry."""
    contents = {watch.gvk: watch.content for watch in project.watches() if watch.content}
    if gvk not in contents and project.files.exists(PROJECT_FILE):
        plugins = str(project.document(PROJECT_FILE).get("layout"))
        return next((name for name in ("ansible", "helm") if f"{name}." in plugins), "python")
    content = contents.get(gvk) if gvk in contents else next(iter(contents.values()), None)
    if content is None or isinstance(content, Handler):
        return "python"
    return "helm" if isinstance(content, Chart) else "ansible"


def _find(project: Project, gvk: GVK) -> tuple[Document, int] | None:
    text = project.files.read(WATCHES)
    for position, entries in enumerate(load_documents(text, WATCHES)):
        for index, entry in enumerate(entries or ()):
            if entry and gvk == tuple(entry.get(_spelling(entry, key)) or "" for key in GVK._fields):
                return Document(text, WATCHES, position), index
    return None


def _spelling(entry: dict[Any, Any], key: str) -> str:
    return next((each for each in entry if str(each).lower() == key.lower()), key)
