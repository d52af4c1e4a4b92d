"""Where things are in a project: under deploy/ (`operator new`) or under config/ (`operator init`)."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.kube.crds import as_v1
from watchkeeper.kube.kinds import Kind, Kinds
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.yaml.documents import load_documents, parse_objects
from watchkeeper.project.files import Files, changing
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.yaml_text import Document, find_document
from watchkeeper.support.errors import UserError

WATCHES = "watches.yaml"
PROJECT_FILE = "PROJECT"


@dataclass(frozen=True)
class Layout:
    dockerfile: str
    deployment: str
    role: str
    role_binding: str
    own_role: str  # For rules that hold in the operator's namespace only.
    crds: str
    samples: str


PLAIN = Layout(
    dockerfile="build/Dockerfile",
    deployment="deploy/operator.yaml",
    role="deploy/role.yaml",
    role_binding="deploy/role_binding.yaml",
    own_role="deploy/role.yaml",
    crds="deploy/crds",
    samples="deploy/crds",
)
KUSTOMIZE = Layout(
    dockerfile="Dockerfile",
    deployment="config/manager/manager.yaml",
    role="config/rbac/role.yaml",
    role_binding="config/rbac/role_binding.yaml",
    own_role="config/rbac/leader_election_role.yaml",
    crds="config/crd/bases",
    samples="config/samples",
)


@dataclass(frozen=True)
class Project:
    files: Files
    name: str
    layout: Layout

    @property
    def uses_kustomize(self) -> bool:
        return self.layout is KUSTOMIZE

    def crd_path(self, kind: Kind) -> str:
        suffix = "" if self.uses_kustomize else "_crd"
        return f"{self.layout.crds}/{kind.gvk.group}_{kind.plural}{suffix}.yaml"

    def sample_path(self, gvk: GVK) -> str:
        tail = f"{gvk.version}_{gvk.kind.lower()}"
        if self.uses_kustomize:
            return f"{self.layout.samples}/{self.short_group(gvk.group) or gvk.group}_{tail}.yaml"
        return f"{self.layout.samples}/{gvk.group}_{tail}_cr.yaml"

    def sample_name(self, stem: str) -> str:
        name = stem.replace("_", "-")
        return f"{name}-sample" if self.uses_kustomize else f"example-{name}"

    @property
    def domain(self) -> str:
        """The domain in PROJECT, else that of the first CRD."""
        if self.files.exists(PROJECT_FILE):
            return str(self.document(PROJECT_FILE).get("domain") or "")
        group: str = next((crd["spec"]["group"] for crd in self.crds()), "")
        return group.partition(".")[2] if group.count(".") > 1 else group

    def short_group(self, group: str) -> str:
        return f".{group}".removesuffix(f".{self.domain}").removeprefix(".")

    def full_group(self, group: str) -> str:
        """Add the domain, unless the group is whole already."""
        is_whole = self.short_group(group) != group or ("." in group and not self.uses_kustomize)
        return group if is_whole else ".".join(filter(None, [group, self.domain]))

    def watches(self) -> tuple[Watch, ...]:
        return load_watches(self.files.root / WATCHES).watches

    def crds(self) -> list[Obj]:
        return [crd for _, crd in self.crd_files()]

    def crd_files(self) -> Iterator[tuple[str, Obj]]:
        for path in self.files.listing(self.layout.crds):
            if CRD.kind in (text := self.files.read(path)):
                for obj in parse_objects(text, path):
                    if obj["kind"] == CRD.kind:
                        yield path, _checked_crd(path, obj)

    def find_crd(self, group: str, kind: str) -> tuple[str, Obj] | None:
        for path, crd in self.crd_files():
            if (crd["spec"]["group"], crd["spec"]["names"]["kind"]) == (group, kind):
                return path, crd
        return None

    def kinds(self) -> Kinds:
        return Kinds(self.crds())

    def document(self, path: str, kind: str | None = None, name: str | None = None) -> Document:
        """Return the file's object of that kind, or with no kind its last document that isn't empty."""
        text = self.files.read(path)
        if kind is None:
            documents = load_documents(text, path)
            filled = [index for index, document in enumerate(documents) if document is not None]
            return Document(text, path, filled[-1] if filled else 0)
        if found := find_document(text, path, kind, name):
            return found
        raise UserError(f"{path} has no {kind} in it; restore it")

    @contextlib.contextmanager
    def editing(self, path: str, kind: str | None = None, name: str | None = None) -> Iterator[Document]:
        document = self.document(path, kind, name)
        before = document.text
        yield document
        if document.text != before:
            self.files.write(path, document.text)

    def list_crd(self, path: str) -> None:
        if self.uses_kustomize:
            self.list_in_kustomization("config/crd", path.removeprefix("config/crd/"))

    def list_in_kustomization(self, folder: str, *entries: str) -> None:
        with self.editing(f"{folder}/kustomization.yaml") as document:
            listed = [*document.items("resources"), *document.items("bases")]
            if missing := [entry for entry in entries if entry not in listed]:
                document.append(["resources"], missing)


@contextlib.contextmanager
def changing_project(root: Path, *, force: bool = False) -> Iterator[Project]:
    with changing(root, force=force) as files:
        yield open_project(files)


def open_project(files: Files) -> Project:
    for layout in (KUSTOMIZE, PLAIN):
        if files.exists(WATCHES) and files.exists(layout.deployment):
            unnamed = Project(files, "", layout)
            name = unnamed.document(PROJECT_FILE).get("projectName") if files.exists(PROJECT_FILE) else None
            name = name or unnamed.document(layout.deployment, "Deployment").get("metadata", "name")
            return Project(files, str(name), layout)
    raise UserError(
        f"{files.root} is not an operator project, which has {WATCHES} and either {PLAIN.deployment} or "
        f"{KUSTOMIZE.deployment}; go to one, or start one with `operator new` or `operator init`"
    )


def _checked_crd(path: str, obj: Obj) -> Obj:
    spec = obj.get("spec")
    names = spec.get("names") if isinstance(spec, dict) else None
    if not (isinstance(names, dict) and {"kind", "plural"} <= names.keys() and obj["spec"].get("group")):
        raise UserError(f"{path}: a CRD needs spec.group, spec.names.kind and spec.names.plural")
    crd = as_v1(obj)
    versions = crd["spec"].get("versions")
    if not (
        isinstance(versions, list) and versions and all(isinstance(v, dict) and "name" in v for v in versions)
    ):
        raise UserError(f"{path}: a CRD needs spec.versions, a list in which each has a name")
    return crd
