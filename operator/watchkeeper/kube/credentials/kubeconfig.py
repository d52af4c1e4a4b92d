"""Read and merge kubeconfig files by client-go's rules."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.support.errors import UserError, correction

# Each field that is obeyed, and its shape. A list holds the shape of its items, and "*" is any key.
_FILE = {
    **dict.fromkeys(("apiVersion", "kind", "current-context"), str),
    **{f"{part}s": [{"name": str, part: dict}] for part in ("cluster", "context", "user")},
    "preferences": dict,
    "extensions": list,
}
_EXEC = {
    **dict.fromkeys(("apiVersion", "command", "installHint", "interactiveMode"), str),
    "args": [str],
    "env": [{"name": str, "value": str}],
    "provideClusterInfo": bool,
}
_PARTS: dict[str, Obj] = {
    "context": {"cluster": str, "user": str, "namespace": str, "extensions": list},
    "cluster": {
        **dict.fromkeys(("server", "tls-server-name", "proxy-url"), str),
        **dict.fromkeys(("certificate-authority", "certificate-authority-data"), str),
        "insecure-skip-tls-verify": bool,
        "disable-compression": bool,  # Compression is never asked for.
        "extensions": [{"name": str, "extension": object}],
    },
    "user": {
        **dict.fromkeys(("client-certificate", "client-certificate-data", "client-key"), str),
        **dict.fromkeys(("client-key-data", "token", "tokenFile", "username", "password"), str),
        "as": str,
        "as-uid": str,
        "as-groups": [str],
        "as-user-extra": {"*": [str]},
        "auth-provider": {"name": str, "config": {"*": str}},
        "exec": _EXEC,
        "extensions": list,
    },
}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_SHAPE_NAMES = {str: "text (put it in quotes)", bool: "true or false", list: "a list", dict: "a mapping"}


@dataclass(frozen=True)
class Entry:
    """A cluster, a user or a context. Its relative paths start at `folder`, where its file is."""

    fields: Obj = field(default_factory=dict, repr=False)
    folder: Path = Path()

    def get(self, name: str) -> Any:
        return self.fields.get(name)

    def path(self, text: str) -> Path:
        return Path(os.path.normpath(self.folder / text))

    def absolute(self) -> Obj:
        """Return the fields with whole paths in them."""
        fields = self.fields | {
            name: str(self.path(self.get(name))) for name in _FILE_FIELDS if self.get(name)
        }
        if os.sep in ((plugin := self.get("exec") or {}).get("command") or ""):
            fields["exec"] = plugin | {"command": str(self.path(plugin["command"]))}
        return fields

    def read(self, name: str) -> bytes:
        """Return the content of the file that a field names, or of the field's `-data` form."""
        file, data = self.get(name), self.get(f"{name}-data")
        if file and data:
            raise UserError(f"{name} and {name}-data are both set; remove one")
        try:
            return self.path(file).read_bytes() if file else base64.b64decode(data or "")
        except OSError as error:
            raise UserError(f"cannot read {name} {error.filename}: {error.strerror}") from error
        except ValueError as error:
            raise UserError(f"{name}-data is not base64") from error


@dataclass(frozen=True)
class Context:
    name: str
    namespace: str
    cluster: Entry
    user: Entry

    def as_kubeconfig(self) -> Obj:
        """Return a kubeconfig that has only this context, and may be saved in any folder."""
        context = {"cluster": self.name, "user": self.name, "namespace": self.namespace or "default"}
        parts = {"cluster": self.cluster.absolute(), "user": self.user.absolute(), "context": context}
        lists = {f"{part}s": [{"name": self.name, part: fields}] for part, fields in parts.items()}
        return {"apiVersion": "v1", "kind": "Config", "current-context": self.name, **lists}


def kubeconfig_paths(explicit: Path | None = None) -> list[Path]:
    """Return the kubeconfig files that exist, of those that kubectl would read."""
    if explicit:
        listed = [explicit]
    elif variable := os.environ.get("KUBECONFIG"):
        listed = [Path(name) for name in variable.split(os.pathsep) if name]
    else:
        listed = [Path("~/.kube/config").expanduser()]
    return [path for path in listed if os.path.exists(path)]  # noqa: PTH110 - A pod's home may be unreadable.


def find_context(paths: Sequence[Path], name: str | None) -> Context | None:
    """Return the named context, else the current one, if any. The first file to define a name wins."""
    entries: dict[tuple[str, str], Entry] = {}
    for path in paths:
        document = _read(path)
        name = name or document.get("current-context")
        entries = _entries(document, path) | entries
    if not name:
        return None

    def entry(part: str, called: str) -> Entry:
        if (part, called) not in entries:
            known = ", ".join(sorted(other for kind, other in entries if kind == part)) or "none"
            raise UserError(f"there is no {part} {called!r} (the {part}s are: {known})")
        _check(entries[part, called].fields, _PARTS[part], f"the {part} {called!r}")
        return entries[part, called]

    context = entry("context", name)
    cluster = entry("cluster", context.get("cluster") or "")
    user = context.get("user") or ""
    # Without TLS no credentials are sent, so kubectl does not miss the user.
    needs_user = user and (cluster.get("server") or "").startswith("https:")
    identity = entry("user", user) if needs_user or ("user", user) in entries else Entry()
    return Context(name, context.get("namespace") or "", cluster, identity)


def _read(path: Path) -> Obj:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))  # PowerShell saves UTF-16, and kubectl reads it.
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    document: Obj = next(iter(load_documents(text, str(path))), {}) or {}
    _check(document, _FILE, str(path))
    for name, wanted in (("apiVersion", "v1"), ("kind", "Config")):
        if (document.get(name) or wanted) != wanted:
            raise UserError(f"{name} in {path} must be {wanted}")
    return document


def _entries(document: Obj, path: Path) -> dict[tuple[str, str], Entry]:
    entries = {}
    for part in _PARTS:
        for item in filter(None, document.get(f"{part}s") or ()):
            if (key := (part, item.get("name") or "")) in entries:
                raise UserError(f"{path} has two {part}s named {key[1]!r}")
            entries[key] = Entry(item.get(part) or {}, path.absolute().parent)
    return entries


def _check(value: Any, shape: Any, owner: str, name: str = "") -> None:
    """Errors never show a value, which may be a secret."""
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, wanted):
        raise UserError(f"{f'{name} in ' if name else ''}{owner} must be {_SHAPE_NAMES[wanted]}")
    if isinstance(shape, list):
        for item in value:
            _check(item, shape[0], owner, name)
    elif isinstance(shape, Mapping):
        for key, item in value.items():
            inner = f"{name}.{key}" if name else key
            if key not in shape and "*" not in shape:
                fix = correction(key, shape) or "remove it"
                raise UserError(f"the field {inner} in {owner} is not supported; {fix}")
            if item is not None:
                _check(item, shape.get(key) or shape["*"], owner, inner)
