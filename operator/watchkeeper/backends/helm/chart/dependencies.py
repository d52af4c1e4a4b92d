"""Lets a chart do without a dependency that is switched off.

The helm program wants every dependency in charts/. A missing one gets a placeholder that fails if it is
rendered, which leaves conditions, tags and aliases for Helm to judge.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import yaml

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents

IS_MISSING = "is enabled, but missing in charts/"
LISTS = ("Chart.yaml", "requirements.yaml")
_VERSION = "0.0.0"
_TEXT = "tag:yaml.org,2002:str"


def missing(files: Mapping[str, bytes]) -> frozenset[str]:
    """`files` has the chart's LISTS, and each subchart's Chart.yaml."""
    documents = {name: first_mapping(name, data) for name, data in files.items()}
    present = {str(document.get("name")) for name, document in documents.items() if name not in LISTS}
    listed = (documents.get(name, {}).get("dependencies") for name in LISTS)
    entries = (entry for each in listed if isinstance(each, list) for entry in each)
    names = {entry.get("name") for entry in entries if isinstance(entry, dict)}
    return frozenset(name for name in names if isinstance(name, str)) - present


def add_placeholders(view: Path, names: Collection[str]) -> None:
    """`view` is a copy of the chart, whose files may be links to the originals."""
    for number, name in enumerate(sorted(names)):
        folder = view / "charts" / f"missing-dependency-{number}"
        (folder / "templates").mkdir(parents=True)
        metadata = {"apiVersion": "v2", "name": name, "version": _VERSION}
        (folder / "Chart.yaml").write_text(json.dumps(metadata))
        message = f"the dependency {name} {IS_MISSING}; run `helm dependency build`, or switch it off"
        (folder / "templates/missing.yaml").write_text(f"{{{{ fail {json.dumps(message)} }}}}")
    for path in (view / name for name in LISTS if names and (view / name).exists()):
        # Helm ties an alias to a subchart only if the versions agree. Nodes keep `1.10` as it is spelled.
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        for entry in (entry for found in _values(root, "dependencies") for entry in found.value):
            if any(node.value in names for node in _values(entry, "name")):
                entry.value = [pair for pair in entry.value if pair[0].value != "version"]
                entry.value.append((yaml.ScalarNode(_TEXT, "version"), yaml.ScalarNode(_TEXT, _VERSION)))
        path.unlink()
        path.write_text(yaml.serialize(root) if root else "", "utf-8")


def first_mapping(name: str, data: bytes) -> Obj:
    documents = load_documents(data.decode("utf-8-sig", "replace"), name)
    return next((document for document in documents if isinstance(document, dict)), {})


def _values(node: yaml.Node | None, key: str) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        yield from (value for name, value in node.value if name.value == key)
