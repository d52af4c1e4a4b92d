"""Writes the chart into a folder, in which other people's files stay as they are."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.kube.kinds import DNS_1035_LABEL
from watchkeeper.kube.objects import CRD
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import layout
from watchkeeper.project.files import Files
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import openshift
from watchkeeper.tools.shipping.chart.contents import MARK, chart_files
from watchkeeper.tools.shipping.chart.deployment import default_values
from watchkeeper.tools.shipping.chart.template import OWN_NAMESPACE
from watchkeeper.tools.shipping.release import Release
from watchkeeper.tools.shipping.versions import checked_version

_CHART = "Chart.yaml"
_CHART_HEADER = f"# {MARK}, which sets the name and the versions, and keeps your other edits.\n"
_IS_MARKED = re.compile(rb"(\xef\xbb\xbf)?(# |\{\{- /\* |\{\s*\"\$comment\": \")" + re.escape(MARK.encode()))
_TEMPLATE_FOLDERS = ("templates", "templates/crds")
# Each YAML file in these is taken for a manifest.
_MANIFEST_FOLDERS = (*layout.CRD_FOLDERS, *layout.SAMPLE_FOLDERS, layout.PREREQUISITE_FOLDER)


@dataclass(frozen=True)
class ChartOptions:
    output: Path
    image: str | None = None
    version: str | None = None
    name: str | None = None


def write_chart(project: Project, options: ChartOptions) -> None:
    files, folder = project.files, _folder(project, options.output)
    path = f"{folder}/{_CHART}"
    is_ours = files.exists(path) and _is_marked(files, path)
    earlier = project.document(path).get() if is_ours else None
    earlier = earlier if isinstance(earlier, dict) else {}
    name = options.name or str(earlier.get("name") or project.name)
    if not DNS_1035_LABEL.fullmatch(name):
        raise UserError(f"{name!r} can't name a chart; give --name lower-case letters, digits and '-'")
    version = checked_version(options.version or str(earlier.get("version") or "0.1.0"))

    release = Release.load(project, OWN_NAMESPACE, OWN_NAMESPACE)
    release.set_image_or_default(options.image, project)
    files.notes += openshift.conform(release)
    tag = default_values(release.deployment)["image"]["tag"]
    wanted = {f"{folder}/{each}": text for each, text in chart_files(project, release, name).items()}
    others = [each for each in (path, *wanted) if files.exists(each) and not _is_marked(files, each)]
    if others and not is_ours:
        raise UserError(f"{others[0]} is not from this command; move it away, or give another --output")
    if others:
        files.notes.append(f"These are yours, and so were not brought up to date: {', '.join(others)}.")

    for each in _TEMPLATE_FOLDERS:
        for stale in set(files.listing(f"{folder}/{each}")) - wanted.keys():
            if _is_marked(files, stale):
                files.remove(stale)
    for target, text in wanted.items():
        if target not in others:
            files.write(target, text)
    identity = {"name": name, "version": version, "appVersion": tag.partition("@")[0]}
    if earlier:
        with project.editing(path) as document:
            for key, value in identity.items():
                document.update([key], value)
    else:
        kinds = ", ".join(crd["spec"]["names"]["kind"] for crd in release.of_kind(CRD.kind))
        description = f"Installs the operator {name}" + (f", which manages {kinds}." if kinds else ".")
        files.write(path, _CHART_HEADER + dump({"apiVersion": "v2", **identity, "description": description}))


def _folder(project: Project, output: Path) -> str:
    """Return the folder's path from the project's, or its whole path if it is outside."""
    root, target = project.root.resolve(), Path(os.path.realpath(project.root / output))
    folder = (target.relative_to(root) if target.is_relative_to(root) else target).as_posix()
    if folder in (".", *_MANIFEST_FOLDERS):
        raise UserError(f"{output} holds the project's own files; give --output a folder such as dist/chart")
    return folder


def _is_marked(files: Files, path: str) -> bool:
    return bool(_IS_MARKED.match(files.read_bytes(path)))
