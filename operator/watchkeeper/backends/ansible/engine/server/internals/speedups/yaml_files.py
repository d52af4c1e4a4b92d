"""Parses a project's YAML files once, in the server. Each run still reads the file, and so sees an edit."""

import copy
from pathlib import Path
from typing import Any

from ansible.parsing.dataloader import DataLoader
from ansible.utils.display import Display

from ..compat import HAS_DATA_TAGS, Function, untagged
from ..forkserver import preload

if HAS_DATA_TAGS:
    from ansible._internal._datatag._tags import TrustedAsTemplate

_SERVER_LIMIT = 2_000_000  # Characters.
_REMEMBERED_PATHS = 4096
_VAULT_MARKS = ("!vault", "__ansible_vault", "$ANSIBLE_VAULT")

Key = tuple[str, bool]  # The path, and whether its text may hold templates.

_parsed: dict[Key, tuple[str, Any]] = {}
_seen_once: set[Key] = set()


def load_from_file(original: Function, loader: Any, file_name: str, *args: Any, **options: Any) -> Any:
    path = loader.path_dwim(file_name)
    if args or options.get("json_only") or path in loader._FILE_CACHE:
        return original(loader, file_name, *args, **options)
    key = (untagged(path), bool(options.get("trusted_as_template")))
    text, data = _parsed.get(key, (None, None))
    if text is None or text != _read(path):
        preload.request(parse_file, *key)
        return original(loader, file_name, **options)
    if options.get("unsafe") and options.get("cache", "all") == "all":
        loader._FILE_CACHE[path] = data  # The caller may change it, so it cannot be used again.
        del _parsed[key]
        return data
    return copy.deepcopy(data)


@preload.handler
def parse_file(path: str, trusted: bool) -> None:
    key = (path, trusted)
    if key not in _seen_once:  # Many files, such as a run's variables, are never read again.
        if len(_seen_once) > _REMEMBERED_PATHS:
            _seen_once.clear()
        _seen_once.add(key)
        return
    _parsed.pop(key, None)
    if (text := _read(path)) is None or len(text) > _SERVER_LIMIT or any(m in text for m in _VAULT_MARKS):
        return
    if sum(len(known) for known, _ in _parsed.values()) > _SERVER_LIMIT:
        _parsed.clear()
    display = Display()
    data = DataLoader().load(TrustedAsTemplate().tag(text) if trusted else text, file_name=path)
    if not display._warns and not display._deprecations:  # A file with warnings is parsed in each run.
        _parsed[key] = text, data
    display._warns.clear()
    display._deprecations.clear()


def _read(path: str) -> str | None:
    try:
        return Path(path).read_bytes().decode() if Path(path).is_file() else None  # A pipe would block.
    except (OSError, UnicodeError):
        return None
