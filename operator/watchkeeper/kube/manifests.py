"""Read manifests, and find a project's CRDs and samples in either generation of operator-sdk's layout."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from watchkeeper.kube.crds import as_v1
from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.support.errors import UserError

_CRD_FOLDERS = ("deploy/crds", "config/crd/bases", "crds", "deploy")
_SAMPLE_FOLDERS = ("deploy/crds", "config/samples")


class _Loader(yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):  # type: ignore[misc]
    """Reads as kubectl does: keys, dates, `1:30` and a lone `=` are text; `y` is true; `1e3` is a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Obj:
        mapping = super().construct_mapping(node, deep)
        return {key if isinstance(key, str) else str(key).lower(): value for key, value in mapping.items()}

    def resolve(self, kind: type, value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)
        return "tag:yaml.org,2002:str" if tag.endswith((":int", ":float")) and ":" in value else tag


_Loader.bool_values = _Loader.bool_values | {"y": True, "n": False}
_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), list("yYnN"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"0o[0-7]+$"), ["0"])
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d\d?$"), list("-+0123456789")
)
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def find_crds(project: Path) -> list[Obj]:
    """Return the project's CRDs as apiextensions.k8s.io/v1. Of two with one name, the first found wins."""
    crds: dict[str, Obj] = {}
    for path in _files(project, _CRD_FOLDERS):
        if CRD.kind.encode() not in path.read_bytes():  # The rest may be templates that are not YAML yet.
            continue
        for obj in read_objects(path):
            if obj["kind"] == CRD.kind:
                if not isinstance(obj.get("spec"), dict):
                    raise UserError(f"{path}: the CRD {obj['metadata']['name']} has no spec")
                crds.setdefault(obj["metadata"]["name"], as_v1(obj))
    return list(crds.values())


def find_samples(project: Path) -> list[Obj]:
    """Return the project's sample resources, without any namespace that they name."""
    objects = [obj for path in _files(project, _SAMPLE_FOLDERS) for obj in read_objects(path)]
    samples = [obj for obj in objects if obj["kind"] != CRD.kind]
    for sample in samples:
        sample["metadata"].pop("namespace", None)
    return samples


def read_objects(path: Path) -> list[Obj]:
    try:
        return parse_objects(path.read_text(encoding="utf-8-sig"), str(path))
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from error


def load_documents(text: str, source: str) -> list[Any]:
    """Return every document in YAML or JSON text, empty ones too. `source` names the text in errors."""
    try:
        return list(yaml.load_all(text, _Loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}:{mark.line + 1}" if mark else source
        raise UserError(f"{place}: not valid YAML: {getattr(error, 'problem', None) or error}") from error


def parse_objects(text: str, source: str) -> list[Obj]:
    """Return the Kubernetes objects in the text."""
    documents = [document for document in load_documents(text, source) if document is not None]
    objects: list[Obj] = []
    for document in documents:
        is_list = isinstance(document, dict) and document.get("kind") == "List"
        objects.extend(document.get("items") or () if is_list else [document])
    return checked_objects(objects, source)


def checked_objects(objects: list[Any], source: str) -> list[Obj]:
    for obj in objects:
        meta = obj.get("metadata") if isinstance(obj, dict) else None
        is_named = isinstance(meta, dict) and (meta.get("name") or meta.get("generateName"))
        if not (is_named and obj.get("apiVersion") and obj.get("kind")):
            raise UserError(f"{source}: each object needs apiVersion, kind and metadata.name")
    return objects


def _files(project: Path, folders: tuple[str, ...]) -> Iterator[Path]:
    for folder in folders:
        for path in sorted((project / folder).glob("*")):
            if path.suffix in (".yaml", ".yml", ".json") and path.stem.lower() != "kustomization":
                yield path
