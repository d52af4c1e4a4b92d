"""The revision: a digest of an entry, its content's files, and the variables that name images."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from watchkeeper.project.watches.content import Content
from watchkeeper.project.watches.model import Watch


def revision_of(
    watch: Watch,
    sources: Iterable[Path],
    environ: Mapping[str, str] = os.environ,
    *,
    named: Container[str] = (),
) -> str:
    """`sources` are files and folders, and `named` the variables that the entry reads when it is loaded.

    Where the project lies makes no difference, nor does the entry's line or how revisions are rolled out.
    """
    watch = dataclasses.replace(watch, rollout=None, run_on_start="always")
    images = sorted(
        item for item in environ.items() if item[0].startswith("RELATED_IMAGE_") or item[0] in named
    )
    files = sorted(each for source in set(sources) for each in _digests(source))
    return fingerprint([watch, images, files])


def fingerprint(part: object) -> str:
    """Digest a part of an entry."""
    text = json.dumps(part, default=_plain, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _digests(source: Path) -> Iterator[tuple[str, str]]:
    for path in filter(os.path.isfile, (source, *source.rglob("*"))):
        name = path.relative_to(source.parent)
        if not any(part.startswith((".", "__pycache__")) for part in name.parts[1:-1]):
            with suppress(OSError), path.open("rb") as file:
                yield str(name), hashlib.file_digest(file, "sha256").hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, Content):
        return value.key, str(value)
    if dataclasses.is_dataclass(value):  # Defaults are left out, so that a new key changes no revision.
        fields = (each for each in dataclasses.fields(value) if each.compare)
        return {each.name: found for each in fields if (found := getattr(value, each.name)) != each.default}
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)
