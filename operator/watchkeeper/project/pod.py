"""The operator's container, as the Dockerfile and the Deployment or ClusterServiceVersion describe it."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from watchkeeper.kube.objects import Obj
from watchkeeper.project import layout
from watchkeeper.project.dockerfile import HOMES, Dockerfile
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.project.project import Project

_NAMESPACE_FIELDS = ("metadata.namespace", "metadata.annotations['olm.targetNamespaces']")
_REFERENCE = re.compile(r"\$\$|\$\(([\w.-]+)\)")
_PATCHED_FOLDERS = ("config/default", "config/manager", "deploy")
_PATCHES_THE_POD = re.compile(rb"\benv(From)?[:/]|/env\b|watches-file|configMapGenerator")
_OPERATOR_HINTS = ("--leader-elect", "--watches-file", "WATCH_NAMESPACE", "ANSIBLE_", "REPLACE_IMAGE")
_MALFORMED = (AttributeError, KeyError, TypeError)


@dataclass(frozen=True)
class Pod:
    path: str | None  # The file of the Deployment or the ClusterServiceVersion.
    container: Obj  # It is empty if there is no such file.
    config_maps: Mapping[str, Mapping[str, str]]  # The data of those that come with it, by name.
    dockerfile: Dockerfile | None

    def variables(self, namespace: str) -> dict[str, str]:
        """Return the container's, for a pod in that namespace. One that only a cluster knows is left out."""
        found: dict[str, str] = {}
        for source in self.container.get("envFrom") or ():
            data = self.config_maps.get(source.get("configMapRef", {}).get("name"), {})
            found |= {source.get("prefix", "") + name: _text(value) for name, value in data.items()}
        for each in self.container.get("env") or ():
            if (value := self._value(each, namespace, found)) is not None:
                found[each["name"]] = value
        return (self.dockerfile.variables if self.dockerfile else {}) | found

    @property
    def namespace_variables(self) -> list[str]:
        """The names of those that hold the pod's namespace, or the one that it watches."""
        return [each["name"] for each in self.container.get("env") or () if _field(each) in _NAMESPACE_FIELDS]

    @property
    def unknown_variables(self) -> list[str]:
        """The names of those that come from a Secret, or from a ConfigMap that the project lacks."""
        known = self.variables("")
        listed = (each for each in self.container.get("env") or () if each["name"] not in known)
        return [each["name"] for each in listed if _is_required(each.get("valueFrom") or {})]

    @property
    def arguments(self) -> list[str]:
        """The container's whole command line, as far as the project sets it."""
        variables, image = self.variables(""), self.dockerfile
        given = [
            [_expanded(_text(word), variables) for word in self.container.get(key) or ()]
            for key in ("command", "args")
        ]
        built = [image and image.last(name) for name in ("ENTRYPOINT", "CMD")]
        entry_point, default = (each.words() if each else [] for each in built)
        return [*given[0], *given[1]] if given[0] else [*entry_point, *(given[1] or default)]

    def flag(self, name: str) -> str | None:
        words, value = self.arguments, None
        for word, following in zip(words, [*words[1:], None], strict=False):
            value = (
                following if word == name else word[len(name) + 1 :] if word.startswith(f"{name}=") else value
            )
        return value

    def source_of(self, image_path: str) -> str:
        """Return the project's path for one in the image. It is empty if that can't be in the project."""
        if copied := self.dockerfile and self.dockerfile.source_of(image_path):
            return copied
        path = posixpath.normpath(posixpath.join(HOMES[0], image_path))
        inside = (posixpath.relpath(path, home) for home in HOMES)
        return next((each for each in inside if not each.startswith("..")), "")

    def _value(self, variable: Obj, namespace: str, earlier: Mapping[str, str]) -> str | None:
        if not (source := variable.get("valueFrom")):
            return _expanded(_text(variable.get("value")), earlier)
        if key := source.get("configMapKeyRef"):
            data = self.config_maps.get(key["name"], {})
            return _text(data[key["key"]]) if key["key"] in data else None
        fields = dict.fromkeys(_NAMESPACE_FIELDS, namespace) | {"metadata.name": "local"}
        return fields.get(_field(variable))


def read_pod(project: "Project") -> Pod:
    """Raise UserError if the file with the Deployment can't be read."""
    dockerfile = project.image()
    for path in _candidates(project):
        objects = _as_deployed(project, path)
        try:
            if containers := [each for obj in objects for each in _containers(obj)]:
                maps = {
                    o["metadata"]["name"]: o.get("data") or {} for o in objects if o["kind"] == "ConfigMap"
                }
                pod = Pod(path, max(containers, key=_likeness), maps, dockerfile)
                _ = pod.arguments, pod.namespace_variables, pod.unknown_variables
                return pod
        except _MALFORMED:
            fix = "`kubectl apply --dry-run=server` says what is wrong with it"
            raise UserError(f"{path}: the operator's container is malformed; {fix}") from None
    return Pod(None, {}, {}, dockerfile)


def _candidates(project: "Project") -> Iterator[str]:
    yield from (each.deployment for each in layout.LAYOUTS if project.files.exists(each.deployment))
    for folder in ("config/manager", layout.MANIFEST_FOLDER):
        paths = project.files.listing(folder)
        yield from (
            path for path in paths if re.search(rb"kind: *Deployment", project.files.read_bytes(path))
        )
    yield from filter(None, [project.service_version()])


def _as_deployed(project: "Project", path: str) -> list[Obj]:
    """Return the file's objects and the ConfigMaps beside it. Kustomize runs only if it may matter."""
    others = [each for folder in _PATCHED_FOLDERS for each in project.files.listing(folder) if each != path]
    is_listed = any(posixpath.basename(each) in layout.KUSTOMIZATIONS for each in others)
    if is_listed and any(_PATCHES_THE_POD.search(project.files.read_bytes(each)) for each in others):
        with suppress(UserError):  # A Makefile may have to fill it in first, and then the plain file must do.
            built = project.manifests()
            if any(any(_containers(obj)) for obj in built):
                return built
    objects = project.objects(path, path)
    for each in project.files.listing(posixpath.dirname(path)):
        if each != path and re.search(rb"(?m)^kind: *ConfigMap", project.files.read_bytes(each)):
            objects += [obj for obj in project.objects(each, each) if obj["kind"] == "ConfigMap"]
    return objects


def _containers(obj: Obj) -> Iterator[Obj]:
    specs: Sequence[Obj] = [obj["spec"]] if obj["kind"] == "Deployment" else ()
    if obj["kind"] == "ClusterServiceVersion":
        specs = [each["spec"] for each in obj["spec"]["install"]["spec"].get("deployments") or ()]
    return (container for spec in specs for container in spec["template"]["spec"]["containers"])


def _likeness(container: Obj) -> tuple[bool, int, bool]:
    """Tell the operator from a sidecar. In 0.x, the one called `ansible` only shows the log."""
    name, text = container.get("name", ""), str(container)
    return name == "manager", sum(hint in text for hint in _OPERATOR_HINTS), "operator" in name


def _field(variable: Obj) -> str:
    return str((variable.get("valueFrom") or {}).get("fieldRef", {}).get("fieldPath"))


def _is_required(source: Obj) -> bool:
    key = source.get("secretKeyRef") or source.get("configMapKeyRef")
    return key is not None and not key.get("optional")


def _text(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """As the kubelet does: `$$` is a dollar sign, and a reference to an unknown variable stays."""
    return _REFERENCE.sub(lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)
