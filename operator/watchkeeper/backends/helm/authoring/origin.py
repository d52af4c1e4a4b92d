"""The source file of a fetched chart: where the chart came from, and what its files were.

It lies beside the chart's folder, since a template can read every file inside it.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from types import UnionType
from typing import Self

from watchkeeper.backends.helm.authoring.fetching import SourceChart, without_credentials
from watchkeeper.backends.helm.chart.dependencies import first_mapping
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project.files import Files
from watchkeeper.support.errors import UserError

CHARTS = "helm-charts"
_SUFFIX = ".source.yaml"
_FORMAT = 1
_TYPES: dict[str, type | UnionType] = {
    "format": int,
    "chart": str,
    "repository": str | None,
    "constraint": str | None,
    "version": str,
    "files": dict,
}
_HEAD = "# `operator update chart` reads and writes this file. Commit it with the chart.\n"
_EXACT = re.compile(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?")
_TAGGED = re.compile(r"(oci://[^/]+/[^:@]+):[^:@/]+")


@dataclass(frozen=True, kw_only=True)
class Origin:
    chart: str
    repository: str | None = None
    constraint: str | None = None  # The versions that an update may take. None allows any.
    version: str
    files: Mapping[str, str]  # The digest of each file as it was fetched.

    @classmethod
    def of(cls, fetched: SourceChart, reference: str, repository: str | None, wanted: str | None) -> Self:
        """An exact version or a tag says where to start, so neither holds back an update."""
        reference = without_credentials(reference)
        tagged = _TAGGED.fullmatch(reference)
        return cls(
            chart=tagged[1] if tagged else reference,
            repository=repository and without_credentials(repository),
            constraint=None if not wanted or _EXACT.fullmatch(wanted) else wanted,
            version=fetched.version,
            files=digests(fetched),
        )

    @classmethod
    def read(cls, files: Files, name: str) -> Self | None:
        if not files.exists(path := source_file(name)):
            return None
        stored = first_mapping(path, files.read_bytes(path))
        if isinstance(stored.get("format"), int) and stored["format"] > _FORMAT:
            raise UserError(f"{path} has the format {stored['format']}; upgrade Watchkeeper to read it")
        wrong = [key for key, type_ in _TYPES.items() if not isinstance(stored.get(key), type_)]
        if wrong:
            raise UserError(
                f"{path}: `{wrong[0]}` is missing or has the wrong type; restore the file, or remove it and "
                f"give the source again with `operator update chart {name} --helm-chart ...`"
            )
        return cls(**{key: stored[key] for key in _TYPES.keys() & stored.keys() - {"format"}})

    def write(self, files: Files, name: str) -> None:
        fields = {key: value for key, value in asdict(self).items() if value is not None}
        files.write(source_file(name), _HEAD + dump({"format": _FORMAT} | fields))


def source_file(name: str) -> str:
    return f"{CHARTS}/{name}{_SUFFIX}"


def fetched_charts(files: Files) -> list[str]:
    """Return the names of the folders that have a source file."""
    return [path.rpartition("/")[2].removesuffix(_SUFFIX) for path in files.entries(CHARTS, (_SUFFIX,))]


def digests(chart: SourceChart) -> dict[str, str]:
    """Line ends don't count, because Git may change them on checkout."""
    return {
        path: hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16] for path, data in chart.contents()
    }
