"""Finds what roles and playbooks expect of ansible-operator and don't get here, on any ansible-core."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchkeeper.backends.ansible.authoring.requirements import IN_BASE_IMAGE
from watchkeeper.backends.ansible.declaration import AnsibleOptions
from watchkeeper.backends.ansible.reachable import contents_of, reachable_files
from watchkeeper.backends.ansible.snake_case import snake_case
from watchkeeper.backends.authoring import Finding
from watchkeeper.kube.objects import GVK
from watchkeeper.project.pins import Pins
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

PROXY = (
    "The proxy needs TLS and the run's credentials, and takes a free port. Use a kubernetes.core module, "
    "or the kubeconfig that KUBECONFIG names."
)
APPLY = (
    "What server-side apply creates now belongs to its resource, and is deleted with it. To keep it, "
    "annotate it `watchkeeper.dev/ownership: keep`, or put `ownOnApply: false` in the watches file."
)
LEGACY_NAME = (
    "Only operator-sdk 0.x gives a key of the spec this name. Put `snakeCaseParameters: legacy` in the "
    "watches file."
)
JINJA_IN_SPEC = (
    "Jinja in a resource is no longer evaluated. If that is meant, put `markUnsafe: false` in the watches "
    "file, which lets whoever can edit a resource run code as the operator."
)
OVER_THE_BASE = "The base image has these collections too, and the project's release is the one that runs."
OURS_WINS = "Watchkeeper's own operator_sdk.util runs, whichever is installed. It has the same modules."


def find(project: Project, watches: Sequence[Watch]) -> list[Finding]:
    return [finding for watch in watches for finding in _of_watch(project, watch)]


def of_pins(project: Project, pins: Pins) -> list[Finding]:
    advice = dict.fromkeys(IN_BASE_IMAGE, OVER_THE_BASE) | {"operator_sdk.util": OURS_WINS}
    return [
        Finding(project.root / each.path, each.line, advice[name], f"{name} {each.version}")
        for each in pins.collections
        if each.version != "*" and (name := _collection_name(each.name)) in advice
    ]


def _collection_name(source: str) -> str:
    """A repository is as a rule named after its collection."""
    name = source.rpartition("/")[2].removesuffix(".git")
    return "operator_sdk.util" if name == "operator-sdk-ansible-util" else name


def _of_watch(project: Project, watch: Watch) -> Iterator[Finding]:
    options = AnsibleOptions.of(watch)
    texts = dict(
        each for content in contents_of(watch) for each in reachable_files(content, project.roles_path)
    )
    specs = dict(_sample_specs(project, watch.gvk))
    patterns = {PROXY: r"http://(localhost|127\.0\.0\.1):8888"}
    if watch.own_on_apply:
        patterns[APPLY] = r"\bserver_side_apply(?=:)"
    if options.snake_case == "all":
        words = {word for text in texts.values() for word in re.findall(r"\w+", text)}
        keys = {key for key in _keys(list(specs.values())) if snake_case(key) not in words}
        if names := {snake_case(key, legacy=True) for key in keys} & words:
            patterns[LEGACY_NAME] = rf"\b({'|'.join(sorted(names))})\b"
    for advice, pattern in patterns.items():
        for file in sorted(file for file, text in texts.items() if re.search(pattern, text)):
            yield from _matches(file, pattern, advice)
    if options.mark_unsafe:
        for path in (path for path, spec in specs.items() if "{{" in str(spec)):
            # A chart's or a dashboard's template, such as `{{ .Values }}`, was never Jinja that worked.
            yield from _matches(project.root / path, r"\{\{ *[a-z_]\w*[^{}]*\}\}", JINJA_IN_SPEC)


def _sample_specs(project: Project, gvk: GVK) -> Iterator[tuple[str, list[Any]]]:
    with suppress(UserError):  # `operator validate` reports a broken sample.
        for path in project.sample_files():
            yield path, [each.get("spec") for each in project.objects(path) if each["kind"] == gvk.kind]


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(part)


def _matches(file: Path, pattern: str, advice: str) -> Iterator[Finding]:
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").split("\n"), 1):
        if not line.lstrip().startswith("#") and (found := re.search(pattern, line)):
            yield Finding(file, number, advice, found[0])
