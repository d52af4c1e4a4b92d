"""A project on disk. Every command finds its files here, and each is read when it is first needed."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from watchkeeper.kube.crds import as_v1
from watchkeeper.kube.kinds import Kind, Kinds
from watchkeeper.kube.objects import CRD, GVK, Obj, without
from watchkeeper.kube.yaml.documents import load_documents, parse_objects, without_nulls
from watchkeeper.project import layout as layouts
from watchkeeper.project.files import Files
from watchkeeper.project.layout import KUSTOMIZE, LAYOUTS, PLAIN, PROJECT_FILE, WATCHES, Layout
from watchkeeper.project.samples import Kustomization, in_namespace, read_kustomization
from watchkeeper.project.watches.loader import LoadedWatches, load_watches
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:  # `operator run` needs none of these, so the methods import them.
    from watchkeeper.project.dockerfile import Dockerfile
    from watchkeeper.project.pins import Pins
    from watchkeeper.project.pod import Pod
    from watchkeeper.project.roles import ProjectRoles
    from watchkeeper.project.yaml_text import Document

_WRONG_FOLDER = "run this in an operator's folder"


class Project:
    """Any folder can be read as a project. Only `layout`, and what depends on it, needs a scaffolded one.

    It sees the changes that are pending in `files`, and no later change that others make on disk.
    """

    def __init__(self, root: Path, *, force: bool = False) -> None:
        self.root = root
        self.files = Files(root, force=force)
        self.watches_file = root / WATCHES
        self.roles_path: str | None = None
        self.collections_path: str | None = None
        self.chosen_samples: list[str] = []  # Files to use in place of the project's samples.
        self._watches: dict[int, LoadedWatches] = {}  # By `files.saves`, since they are read from disk.
        self._objects: dict[bytes, list[Obj]] = {}  # By a file's content.

    @classmethod
    def beside(
        cls, watches_file: Path, *, roles_path: str | None = None, collections_path: str | None = None
    ) -> Self:
        """Return the project in a watches file's folder. The paths replace Ansible's search paths."""
        project = cls(watches_file.absolute().parent)
        project.watches_file = watches_file
        project.roles_path, project.collections_path = roles_path, collections_path
        return project

    @classmethod
    def above(cls, path: Path) -> Self | None:
        """Return the project of the nearest watches.yaml above a file."""
        return next((cls(folder) for folder in path.parents if (folder / WATCHES).exists()), None)

    @classmethod
    def scaffolded(cls, root: Path, *, force: bool = False) -> Self:
        """Return a project that can be edited, or raise a UserError that says what it lacks."""
        project = cls(root, force=force)
        _ = project.layout, project.name
        return project

    def read_again(self) -> Self:
        """Return the project as it is on disk now, with the same choices of files and paths."""
        project = copy.copy(self)
        project.files, project._watches = Files(self.root), {}
        return project

    @contextlib.contextmanager
    def changing(self) -> Iterator[Self]:
        """Save the pending changes at the end. On any error, take back whatever was saved on the way."""
        try:
            yield self
            self.files.save()
        except BaseException:
            self.files.undo()
            raise

    # What any project has.

    def loaded_watches(self) -> LoadedWatches:
        """Return the entries and the warnings. They name content on disk, so only saved changes count."""
        if (saves := self.files.saves) not in self._watches:
            paths = {"roles_path": self.roles_path, "collections_path": self.collections_path}
            self._watches = {saves: load_watches(self.watches_file, **paths)}
        return self._watches[saves]

    def watches(self) -> tuple[Watch, ...]:
        return self.loaded_watches().watches

    def objects(self, path: str, source: str = "") -> list[Obj]:
        """Return the Kubernetes objects in a file, which the caller may change. `source` is for errors."""
        if (data := self.files.read_bytes(path)) not in self._objects:
            self._objects[data] = parse_objects(data, source or str(self.root / path))
        return copy.deepcopy(self._objects[data])

    def crds(self) -> list[Obj]:
        """Return every CRD as apiextensions.k8s.io/v1. Of two with one name, the first found wins."""
        if crds := self._crds_in(layouts.CRD_FOLDERS):
            return crds
        path = self.service_version()
        return self._crds_in((path.rpartition("/")[0],)) if path else []

    def _crds_in(self, folders: tuple[str, ...]) -> list[Obj]:
        crds: dict[str, Obj] = {}
        for path in self._manifest_files(folders):
            # Other files may be templates that are not YAML yet. UTF-16 has a zero beside each letter.
            if CRD.kind.encode() not in self.files.read_bytes(path).replace(b"\0", b""):
                continue
            for obj in self._installable(path):
                if obj["kind"] == CRD.kind:
                    crds.setdefault(obj["metadata"]["name"], obj)
        return list(crds.values())

    def prerequisites(self) -> list[Obj]:
        """Return what tests/crds/ holds: what a sandbox lacks of the clusters that the operator is for."""
        paths = self._manifest_files((layouts.PREREQUISITE_FOLDER,))
        return [obj for path in paths for obj in self._installable(path)]

    def samples(self) -> list[Obj]:
        """Return the sample resources as `kubectl apply` sends them, but with no namespace.

        They are in the order of their files' names, on which users' tests rely.
        """
        found = self.samples_by_file()
        paths = sorted(found, key=lambda path: (not path.startswith(PLAIN.samples), path))
        return [in_namespace(each, None) for path in paths for each in found[path]]

    def placed_samples(self) -> list[Obj]:
        return [sample for samples in self.samples_by_file().values() for sample in samples]

    def samples_by_file(self) -> dict[str, list[Obj]]:
        """A sample keeps its namespace if the user named its file, or a kustomization lists it."""
        listing = self._sample_listing()
        found = {path: self.objects(path) for path in self.sample_files()}
        placed = set(listing.files if listing else self.chosen_samples)
        if listing and listing.changes_objects:
            found = without(found, *placed) | {listing.path: self.kustomized(self.root / listing.folder)}
            placed = {listing.path}

        def place(path: str, obj: Obj) -> Obj:
            namespace = (listing and listing.namespace) or obj["metadata"].get("namespace")
            return in_namespace(without_nulls(obj), namespace if path in placed else None)

        return {path: [place(path, obj) for obj in found[path] if obj["kind"] != CRD.kind] for path in found}

    def sample_files(self) -> list[str]:
        """Return the files that may hold samples. Some hold only CRDs."""
        if self.chosen_samples:
            return list(self.chosen_samples)
        listing = self._sample_listing()
        folders = tuple(each for each in layouts.SAMPLE_FOLDERS if not listing or each != listing.folder)
        return list(dict.fromkeys([*self._manifest_files(folders), *(listing.files if listing else ())]))

    def sample_warnings(self) -> list[str]:
        if (listing := self._sample_listing()) is None:
            return []
        unlisted = [path for path in self._manifest_files((listing.folder,)) if path not in listing.files]
        if listing.changes_objects or not unlisted:  # A patch is such a file, and rightly so.
            return listing.missing
        names = Path(unlisted[0]).name + (f" and {len(unlisted) - 1} more" if unlisted[1:] else "")
        return [*listing.missing, f"{listing.path} leaves out {names}; list a sample to have it used"]

    def _sample_listing(self) -> Kustomization | None:
        found = None if self.chosen_samples else read_kustomization(self.files, KUSTOMIZE.samples)
        return found if found and found.files else None

    def manifests(self) -> list[Obj]:
        """Return the objects that run the operator in a cluster, with the CRDs first."""
        objects = self._written_manifests()
        crds = {crd["metadata"]["name"]: crd for crd in self.crds()}
        crds |= {obj["metadata"]["name"]: as_v1(obj) for obj in objects if obj["kind"] == CRD.kind}
        groups = {crd["spec"].get("group") for crd in crds.values()}
        # A resource of the operator's own kinds is a sample, which the user creates.
        rest = [obj for obj in objects if obj["apiVersion"].split("/")[0] not in groups]
        return [*crds.values(), *(obj for obj in rest if obj["kind"] != CRD.kind)]

    def roles(self) -> ProjectRoles | None:
        from watchkeeper.project.roles import ProjectRoles

        main = next((each.role for each in LAYOUTS if (self.root / each.role).is_file()), None)
        if main is None:
            return None
        paths = self.files.entries(main.rpartition("/")[0])
        # Other files may be templates that are not YAML yet.
        beside = [path for path in paths if re.search(b"roleRef|verbs", self.files.read_bytes(path))]
        objects = {path: self.objects(path) for path in sorted({main, *beside})}
        return ProjectRoles.of(self.root, main, objects)

    def dockerfile(self) -> Path:
        for name in layouts.DOCKERFILES:
            if (self.root / name).is_file():
                return self.root / name
        raise UserError(f"{self.root} has no Dockerfile or build/Dockerfile; {_WRONG_FOLDER}")

    def image(self) -> Dockerfile | None:
        """Return what the Dockerfile says, if the project has one."""
        from watchkeeper.project.dockerfile import Dockerfile

        path = next((name for name in layouts.DOCKERFILES if (self.root / name).is_file()), None)
        if path is None:
            return None
        return Dockerfile(self.files.read_bytes(path).decode("utf-8-sig", "replace"), path, self.root)

    def pod(self) -> Pod:
        from watchkeeper.project.pod import read_pod

        return read_pod(self)

    def pins(self) -> Pins:
        from watchkeeper.project.pins import read_pins

        return read_pins(self)

    def service_version(self) -> str | None:
        """Return the path of the ClusterServiceVersion, or of the one with the highest version."""
        for folder in layouts.BUNDLE_FOLDERS:
            found = (self.root / folder).rglob("*.clusterserviceversion.y*ml")
            if paths := sorted(path.relative_to(self.root).as_posix() for path in found):
                return max(paths, key=lambda path: list(map(int, re.findall(r"\d+", path))))
        return None

    def _installable(self, path: str) -> Iterator[Obj]:
        for obj in map(without_nulls, self.objects(path)):
            if obj["kind"] == CRD.kind and not isinstance(obj.get("spec"), dict):
                raise UserError(f"{self.root / path}: the CRD {obj['metadata']['name']} has no spec")
            yield as_v1(obj) if obj["kind"] == CRD.kind else obj

    def _manifest_files(self, folders: tuple[str, ...]) -> Iterator[str]:
        for folder in folders:
            for path in self.files.entries(folder, (".yaml", ".yml", ".json")):
                if Path(path).stem.lower() != "kustomization":
                    yield path

    def _written_manifests(self) -> list[Obj]:
        for folder in (self.root / each for each in layouts.KUSTOMIZE_FOLDERS):
            if any((folder / name).exists() for name in layouts.KUSTOMIZATIONS):
                return self.kustomized(folder)
        if paths := self.files.entries(layouts.MANIFEST_FOLDER):
            return [obj for path in paths for obj in self.objects(path)]
        raise UserError(f"{self.root} has no deploy/ or config/default; {_WRONG_FOLDER}")

    def kustomized(self, folder: Path) -> list[Obj]:
        """Return what kustomize builds of the folder."""
        built = programs.run(programs.find("kubectl"), "kustomize", folder)
        if built.returncode:
            raise UserError(f"kustomize cannot build {folder}: {built.stderr.strip()}")
        return parse_objects(built.stdout, str(folder))

    # What a scaffolded project has. For a new one, set `layout` and `name`.

    @cached_property
    def layout(self) -> Layout:
        for layout in LAYOUTS:
            if self.files.exists(WATCHES) and self.files.exists(layout.deployment):
                return layout
        raise UserError(
            f"{self.root} is not an operator project, which has {WATCHES} and either {PLAIN.deployment} or "
            f"{KUSTOMIZE.deployment}; go to one, or start one with `operator new` or `operator init`"
        )

    @cached_property
    def name(self) -> str:
        name = self.document(PROJECT_FILE).get("projectName") if self.files.exists(PROJECT_FILE) else None
        return str(name or self.document(self.layout.deployment, "Deployment").get("metadata", "name"))

    @property
    def uses_kustomize(self) -> bool:
        return self.layout is KUSTOMIZE

    def crd_path(self, kind: Kind) -> str:
        suffix = "" if self.uses_kustomize else "_crd"
        return f"{self.layout.crds}/{kind.gvk.group}_{kind.plural}{suffix}.yaml"

    def sample_path(self, gvk: GVK) -> str:
        tail = f"{gvk.version}_{gvk.kind.lower()}"
        group = gvk.group or "core"
        if self.uses_kustomize:
            return f"{self.layout.samples}/{self.short_group(group) or group}_{tail}.yaml"
        return f"{self.layout.samples}/{group}_{tail}_cr.yaml"

    def sample_name(self, stem: str) -> str:
        name = stem.replace("_", "-")
        return f"{name}-sample" if self.uses_kustomize else f"example-{name}"

    @property
    def domain(self) -> str:
        """The domain in PROJECT, else that of the first CRD."""
        if self.files.exists(PROJECT_FILE):
            return str(self.document(PROJECT_FILE).get("domain") or "")
        group: str = next((crd["spec"]["group"] for _, crd in self.crd_files()), "")
        return group.partition(".")[2] if group.count(".") > 1 else group

    def short_group(self, group: str) -> str:
        return f".{group}".removesuffix(f".{self.domain}").removeprefix(".")

    def full_group(self, group: str) -> str:
        """Add the domain, unless the group is whole already."""
        is_whole = self.short_group(group) != group or ("." in group and not self.uses_kustomize)
        return group if is_whole else ".".join(filter(None, [group, self.domain]))

    def crd_files(self) -> Iterator[tuple[str, Obj]]:
        """Yield the CRDs that scaffolding edits, which are those in the layout's folder, with their paths."""
        for path in self.files.listing(self.layout.crds):
            if CRD.kind in self.files.read(path):
                for obj in self.objects(path, path):
                    if obj["kind"] == CRD.kind:
                        yield path, _checked_crd(path, obj)

    def find_crd(self, group: str, kind: str) -> tuple[str, Obj] | None:
        for path, crd in self.crd_files():
            if (crd["spec"]["group"], crd["spec"]["names"]["kind"]) == (group, kind):
                return path, crd
        return None

    def kinds(self) -> Kinds:
        return Kinds(crd for _, crd in self.crd_files())

    def document(self, path: str, kind: str | None = None, name: str | None = None) -> Document:
        """Return the file's object of that kind, or with no kind its last document that isn't empty."""
        from watchkeeper.project.yaml_text import Document, find_document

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


def _checked_crd(path: str, obj: Obj) -> Obj:
    spec = obj.get("spec")
    names = spec.get("names") if isinstance(spec, dict) else None
    if not (isinstance(names, dict) and {"kind", "plural"} <= names.keys() and obj["spec"].get("group")):
        raise UserError(f"{path}: a CRD needs spec.group, spec.names.kind and spec.names.plural")
    crd = as_v1(obj)
    versions = crd["spec"].get("versions")
    listed = versions if isinstance(versions, list) else []
    if not listed or not all(isinstance(each, dict) and "name" in each for each in listed):
        raise UserError(f"{path}: a CRD needs spec.versions, a list in which each has a name")
    return crd
