"""Finds the kinds that content names and a sandbox does not serve."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from watchkeeper.kube import built_in
from watchkeeper.kube.objects import CRD, GVK
from watchkeeper.project.layout import PREREQUISITE_FOLDER
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.report import KINDS

_FIELD = re.compile(r"""( *(?:- +)?)(apiVersion|api_version|kind): *["']?([\w./-]+)["']? *(?:#.*)?""")
_SERVED = {GVK(*each[:3]) for each in built_in.KINDS if "beta" not in each[1]}
# The API server accepts these in a body or a reference, though it does not list them.
_NOT_STORED = {"List", "Scale", "Eviction", "Config", "Status"}
_LACKED = f"The sandbox lacks these kinds. If a test reaches one, put its CRD in {PREREQUISITE_FOLDER}/."
_REMOVED = "Kubernetes no longer serves these, under upstream either. Use the kind's current version."


def named_in(text: str) -> Iterator[tuple[int, GVK]]:
    """Yield each kind that is spelt out beside its API version, in YAML or in a template of it."""
    open_maps: dict[int, dict[str, tuple[int, str]]] = {}  # By the column of their keys.
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith(("#", "{")):
            continue
        indent = len(line) - len(line.lstrip())
        open_maps = (
            {} if line.startswith("---") else {at: each for at, each in open_maps.items() if at <= indent}
        )
        if found := _FIELD.fullmatch(line):
            fields = open_maps.setdefault(len(found[1]), {})
            fields["kind" if found[2] == "kind" else "version"] = number, found[3]
            if len(fields) == 2:
                yield fields["kind"][0], GVK.parse(fields["version"][1], fields["kind"][1])
                fields.clear()


def check(
    journal: Journal, project: Project, watches: Mapping[Path, Sequence[Watch]], sources: Collection[Path]
) -> None:
    """`watches` has the entries of each watches file."""
    crds = [*project.crds(), *(obj for obj in project.prerequisites() if obj["kind"] == CRD.kind)]
    provided = {(crd["spec"].get("group"), crd["spec"].get("names", {}).get("kind")) for crd in crds}
    places: dict[GVK, tuple[str, int]] = {}
    for file, listed in watches.items():
        for watch in listed:
            places.setdefault(watch.gvk, (journal.path_of(file), int(str(watch.location).rpartition(":")[2])))
    for file in sorted(filter(Path.is_file, sources)):
        text = file.read_text("utf-8-sig", "replace")
        for number, gvk in named_in(text):
            places.setdefault(gvk, (journal.path_of(file), number))
            if gvk.kind == CRD.kind:  # The content installs these itself.
                groups, kinds = (
                    re.findall(rf"^ +{key}: *[\"']?([\w.-]+)", text, re.M) for key in ("group", "kind")
                )
                provided |= {(group, kind) for group in set(groups) for kind in set(kinds)}
    with suppress(UserError):  # `operator validate` reports a broken sample.
        for path, samples in project.samples_by_file().items():
            lines = {gvk: number for number, gvk in named_in(project.files.read(path))}
            for gvk in map(GVK.of, samples):
                places.setdefault(gvk, (path, lines.get(gvk, 1)))
    current = {gvk.kind for gvk in places if gvk in _SERVED}  # The content chooses by the cluster's release.
    for gvk, (path, number) in sorted(places.items()):
        if gvk in _SERVED or (gvk.group, gvk.kind) in provided or gvk.kind in _NOT_STORED:
            continue
        if gvk.group not in (*built_in.GROUPS, "extensions"):
            journal.note(KINDS, path, number, _LACKED, str(gvk))
        elif re.search("alpha|beta", gvk.version) and gvk.kind not in current:
            journal.by_hand(path, number, _REMOVED, _with_successor(gvk))


def _with_successor(removed: GVK) -> str:
    versions = sorted(gvk.api_version for gvk in _SERVED if gvk.kind == removed.kind)
    return f"{removed}, now {' or '.join(versions) or 'gone with no successor'}"
