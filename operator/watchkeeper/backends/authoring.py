"""What the commands other than `run` ask of a backend. The defaults suit content that has nothing to add."""

import pkgutil
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from watchkeeper.kube.kinds import Kind, Kinds
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.project import Project
from watchkeeper.project.rules import MANAGE, Permissions, rule
from watchkeeper.project.watches.content import Content
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.project.pins import Pins


@dataclass(frozen=True, kw_only=True)
class StarterOptions:
    """The flags that say what content a new kind starts with."""

    generate_role: bool = False
    generate_playbook: bool = False
    playbook_path: str | None = None
    helm_chart: str | None = None
    helm_chart_repo: str | None = None
    helm_chart_version: str | None = None


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """The flags that say which fetched content to replace, and with what."""

    names: Sequence[str]  # With none, it is all that was fetched.
    version: str | None
    source: str | None
    repository: str | None
    copy_as: str | None  # The name of a second copy, which leaves the first as it is.


@dataclass(frozen=True)
class Requirements:
    """A file that lists what the content depends on, and that the image installs."""

    path: str
    text: str  # What a new file holds.
    command: str  # The file's path is its last argument.

    @property
    def steps(self) -> str:
        return f"COPY {self.path} ${{HOME}}/{self.path}\nRUN {self.command} ${{HOME}}/{self.path}"

    def is_installed_by(self, dockerfile: str) -> bool:
        return re.search(rf"^[^#\n]*(?<![\w-]){re.escape(self.path)}", dockerfile, re.M) is not None

    def advice(self, dockerfile: str) -> str:
        steps = textwrap.indent(self.steps, "  ")
        return f"{dockerfile} does not install {self.path}; if the operator needs that, add:\n{steps}"


@dataclass(frozen=True)
class NewContent:
    """What a scaffold must know of content that has just been written."""

    entry: Obj  # Its keys in watches.yaml.
    image_paths: list[str]  # What the Dockerfile must copy.
    sample_spec: str = "replicas: 1\n"
    replicas_key: str | None = "replicas"  # The key of the spec that scales its Deployment, if that is known.
    permissions: Permissions = field(default_factory=Permissions)
    spec_schema: Obj | None = None
    generates_crd: bool = False  # `Authoring.crds` will give its CRD.
    is_fetched: bool = False  # It is no starter of ours, so nothing is known of what it creates.
    tests: dict[str, str] = field(default_factory=dict)  # Files that test it with the sample, by path.


@dataclass(frozen=True)
class Starter:
    # The starter of a custom kind runs this image in one Deployment.
    IMAGE = "nginxinc/nginx-unprivileged:1.29-alpine"
    RULE = rule("apps", ["deployments"], MANAGE)
    # That of a built-in kind keeps the ConfigMap KIND-NAME, whose key `name` has the resource's name.
    BUILT_IN_RULE = rule("", ["configmaps"], MANAGE)

    write: Callable[[Project, Kind, str], NewContent]  # The text is the stem of the new files' names.
    name: str | None = None  # The name of fetched content, which gives the kind's default name.


@dataclass(frozen=True)
class Finding:
    """A place in a project's files, for `migrate`. Findings with the same advice are printed together."""

    file: Path
    line: int
    advice: str  # What differs, and the fix.
    quote: str = ""  # What stands there.


@dataclass(frozen=True)
class UpstreamPin:
    """The release of a Python package under which content means what it meant upstream."""

    release: str  # In words.
    requirement: str
    packages: Collection[str]  # A project that pins one of these has chosen its release itself.
    since: tuple[int, ...]  # The first release of upstream's image that has it.


@dataclass(frozen=True)
class Upstream:
    image: str  # A pattern for the last part of its image's name.
    program: str | None = None  # Its program, if that has other defaults than `operator run`.
    pin: UpstreamPin | None = None


class Authoring:
    """A method that takes `watches` is given the entries with some content of this backend."""

    # How failures say that a kind is not served. This is our own client's wording.
    unknown_kind_patterns: Sequence[str] = (r"does not serve (?P<kind>\w+) \((?P<version>[\w./-]+)\)",)
    requirements: Requirements | None = None  # For `new` and `create`: the file that the image installs.
    upstream: Upstream | None = None  # For `migrate`: how operator-sdk runs such content, if it does.

    def check(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        """For `validate`: list the errors in the content, with no cluster."""
        return []

    def warnings(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        """For `validate`: list what looks wrong in the content, but may work."""
        return []

    def crds(self, watches: Sequence[Watch]) -> list[Obj]:
        """For `generate manifests`: return the CRDs that the content defines."""
        return []

    def spec_schema(self, project: Project, watch: Watch) -> Obj | None:
        """For `generate manifests`: return the spec's schema, if the content defines that and no more."""
        return None

    def permissions(self, watches: Sequence[Watch], kinds: Kinds) -> Permissions:
        """For `generate manifests` and `rbac`: return the rules that the content says it needs."""
        return Permissions()

    def tasks_not_run(
        self, project: Project, watches: Sequence[Watch], outcomes: Sequence[object]
    ) -> list[str]:
        """For `rbac`: list the parts of the content that none of these runs reached, as `file:line: name`."""
        return []

    def leaves_behind(self, obj: Obj) -> bool:
        """For `test`: tell whether a child is meant to outlive its resource."""
        return False

    def missing_kind(self, failure: str) -> GVK | None:
        """For `test` and `up local`: return the kind for want of which a run failed, if the text says so."""
        for pattern in self.unknown_kind_patterns:
            if found := re.search(pattern, failure):
                return GVK.parse(found["version"], found["kind"])
        return None

    def variables(self, resource: Obj, watch: Watch | None, recorded: Obj) -> Obj:
        """For `explain`: return what a run is given. With no project at hand, there is only `recorded`."""
        return {"spec": resource.get("spec")}

    def is_affected(self, content: Content, paths: Collection[Path]) -> bool:
        """For `up local`: tell whether a change of these files calls for a run."""
        return any(path.is_relative_to(content.folder.resolve()) for path in paths)

    def sources(self, project: Project, watches: Sequence[Watch]) -> set[Path]:
        """For `migrate`: return the files in which the content may name the kinds that it uses."""
        return set()

    def differences(self, project: Project, watches: Sequence[Watch]) -> list[Finding]:
        """For `migrate`: list what in the content works upstream and not here."""
        return []

    def about_pins(self, project: Project, pins: "Pins") -> list[Finding]:
        """For `migrate`: list the project's pins that have another effect here than upstream."""
        return []

    def differences_without_pin(self, project: Project, watches: Sequence[Watch]) -> list[Finding]:
        """For `migrate`: list what in the content depends on `upstream.pin`."""
        return []

    def starter(self, options: StarterOptions) -> AbstractContextManager[Starter]:
        """For `new` and `create api`: fetch whatever the first content of a kind is made from."""
        raise UserError("this type of content has no starter; add its entry to watches.yaml by hand")

    def update(self, project: Project, options: UpdateOptions) -> list[str]:
        """For `update`: fetch content again, and return a line that says what became of each."""
        raise UserError("this type of content is never fetched; replace its files by hand")

    def write_webhook(self, project: Project, gvk: GVK, verb: str, name: str) -> NewContent:
        """For `create webhook`: write content that does `verb`, which is default, validate or convert."""
        raise UserError("this type of content has no starter; add its webhook to watches.yaml by hand")

    def add_version(self, project: Project, watch: Watch, gvk: GVK) -> bool:
        """For `create api`: add a version to content that defines its CRD. Return False for any other."""
        return False


def authoring_of(backend: Backend) -> Authoring:
    authoring: Authoring = pkgutil.resolve_name(backend.authoring)()
    return authoring


def by_backend(watches: Iterable[Watch]) -> Iterator[tuple[Authoring, list[Watch]]]:
    """Yield each backend that is in use, with the entries that use it. Each step counts as an entry."""
    parts = [part for watch in watches for part in _parts_of(watch)]
    used = [(part, {content.backend() for content in part.contents}) for part in parts]
    for backend in backends().values():
        if own := [watch for watch, found in used if backend in found]:
            yield authoring_of(backend), own


def _parts_of(watch: Watch) -> list[Watch]:
    return [*watch.steps, replace(watch, listed_steps=(), reconcilers=())] if watch.listed_steps else [watch]


def declared_permissions(watches: Iterable[Watch], kinds: Kinds) -> Permissions:
    return sum((authoring.permissions(own, kinds) for authoring, own in by_backend(watches)), Permissions())
