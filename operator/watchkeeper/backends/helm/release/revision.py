"""One revision of a release: what Helm stores in its Secret, and what we note there."""

import base64
import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import orjson

from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.release.manifest import Manifest
from watchkeeper.controller.children.changes import manager_of
from watchkeeper.kube import codec
from watchkeeper.kube.helm_marks import RECORD_TYPE
from watchkeeper.kube.objects import GVK, SECRET, Obj, Ref, annotations, labels
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.ownership import PRIMARY, PRIMARY_TYPE, Owner, references
from watchkeeper.support.errors import UserError

INPUTS_LABEL = "watchkeeper.dev/inputs"
STEP_LABEL = "watchkeeper.dev/step"
RESOURCE_LABEL = "watchkeeper.dev/resource"  # A digest, by which a resource finds the releases of its steps.
OBSERVED = "watchkeeper.dev/observed"


@dataclass(slots=True)
class Observations:
    """What was seen of a deployed revision that its manifest can't say."""

    # The version of each thing that `lookup` read, or None if that is unknown. A list's Ref has no name.
    lookups: dict[Ref, str] | None = None
    finished_jobs: set[Ref] = field(default_factory=set)

    @classmethod
    def stored_on(cls, secret: Obj) -> "Observations":
        """A damaged record counts as none."""
        try:
            record = orjson.loads(annotations(secret)[OBSERVED])
            if record["format"] != 1:
                return cls()
            read = record["lookups"]
            lookups = None if read is None else {_ref(*place): str(version) for *place, version in read}
            return cls(lookups, {_ref(*place) for place in record["finishedJobs"]})
        except (KeyError, TypeError, ValueError):
            return cls()

    def encoded(self) -> str:
        """Return the annotation's text, which is empty if there is nothing to keep."""
        if self.lookups is None and not self.finished_jobs:
            return ""
        lookups = sorted([*_place(ref), version] for ref, version in (self.lookups or {}).items())
        record = {
            "format": 1,
            "lookups": None if self.lookups is None else lookups,
            "finishedJobs": sorted(map(_place, self.finished_jobs)),
        }
        return orjson.dumps(record).decode()


def _place(ref: Ref) -> list[str]:
    return [ref.gvk.api_version, ref.gvk.kind, ref.namespace, ref.name]


def _ref(api_version: object, kind: object, namespace: object, name: object) -> Ref:
    return Ref(GVK.parse(str(api_version), str(kind)), str(namespace), str(name))


@dataclass(frozen=True)
class Revision:
    """What the metadata of Helm's Secret says of a revision. `Release` is the Secret's content."""

    secret: Obj

    @property
    def ref(self) -> Ref:
        return Ref.of(self.secret)

    @property
    def number(self) -> int:
        return int(labels(self.secret)["version"])

    @property
    def status(self) -> str:
        return labels(self.secret).get("status", "")

    @property
    def inputs(self) -> str:
        return labels(self.secret).get(INPUTS_LABEL, "")

    @property
    def has_copied_labels(self) -> bool:
        """Tell whether helm-operator made it. Its upgrade copies our labels from the revision before."""
        writers = self.secret["metadata"].get("managedFields") or []
        return manager_of(writers, [("metadata", "labels", INPUTS_LABEL)]) == "helm-operator"

    @property
    def created(self) -> str:
        return str(self.secret["metadata"]["creationTimestamp"])

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending-")

    @property
    def is_being_uninstalled(self) -> bool:
        return self.status in ("uninstalling", "uninstalled")

    def is_owned_by(self, owner: Owner) -> bool:
        """The UID doesn't count: a resource that is restored from a backup has a new one."""
        # In another namespace, the name is that of a namesake.
        is_near = owner.can_be_referenced_from(self.secret["metadata"].get("namespace", ""))
        return owner.owns(self.secret) or (is_near and any(map(owner.is_named_in, references(self.secret))))

    @property
    def owner_name(self) -> str | None:
        notes = annotations(self.secret)
        if PRIMARY in notes:
            return f"{notes.get(PRIMARY_TYPE)} {notes[PRIMARY]}"
        controllers = (ref for ref in references(self.secret) if ref.get("controller"))
        return next((f"{ref['kind']} {ref['name']} ({ref['apiVersion']})" for ref in controllers), None)


@dataclass(frozen=True)
class Hook:
    events: list[str]
    manifest: Manifest
    phase: str  # The phase of its last run is Running, Succeeded, Failed, or empty.


class Release:
    def __init__(self, record: Obj) -> None:
        self._record = record
        self.name: str = record["name"]
        self.namespace: str = record["namespace"]
        self.id = ReleaseId(self.name, self.namespace)
        self.revision: int = record["version"]
        self.notes: str = record["info"].get("notes") or ""
        self.chart: Obj = record["chart"]
        self.chart_name: str = self.chart["metadata"]["name"]

    @classmethod
    def stored_in(cls, secret: Obj) -> "Release":
        try:
            data = base64.b64decode(base64.b64decode(secret["data"]["release"]))
            return cls(codec.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data))
        except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error) as error:
            raise DamagedRecord(f"{Ref.of(secret)} holds no Helm release; restore it or delete it") from error

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(self._record.get("manifest") or "")

    def find(self, ref: Ref) -> Obj | None:
        """Return the manifest's object at that place, under any API version."""
        for obj in reversed(self._by_name.get((ref.gvk.group, ref.gvk.kind, ref.name), ())):
            if ref.namespace in ("", str(obj["metadata"].get("namespace") or self.namespace)):
                return obj
        return None

    @cached_property
    def _by_name(self) -> dict[tuple[str, str, str], list[Obj]]:
        found: dict[tuple[str, str, str], list[Obj]] = {}
        for obj in self.manifest.objects:
            key = GVK.of(obj).group, obj["kind"], str(obj["metadata"].get("name"))
            found.setdefault(key, []).append(obj)
        return found

    @cached_property
    def hooks(self) -> list[Hook]:
        """Return the hooks, except those that only `helm test` runs."""
        return self._hooks(lambda events: events - {"test"})

    @cached_property
    def tests(self) -> list[Hook]:
        return self._hooks(lambda events: "test" in events)

    def _hooks(self, is_wanted: Callable[[set[str]], object]) -> list[Hook]:
        return [
            Hook(hook["events"], Manifest(hook["manifest"]), (hook.get("last_run") or {}).get("phase", ""))
            for hook in self._record.get("hooks") or ()
            if is_wanted(set(hook.get("events") or ()))
        ]

    @property
    def has_delete_hooks(self) -> bool:
        return any(event.endswith("-delete") for hook in self.hooks for event in hook.events)

    @property
    def secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"sh.helm.release.v1.{self.name}.v{self.revision}")

    def register_secrets(self, mask: Masker) -> None:
        for manifest in (self.manifest, *(hook.manifest for hook in self.hooks)):
            manifest.register_secrets(mask)

    def as_deployed_secret(self) -> Obj:
        record = self._record | {"info": self._record["info"] | {"status": "deployed"}}
        labels = {"owner": "helm", "name": self.name, "status": "deployed", "version": str(self.revision)}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": RECORD_TYPE,
            "metadata": {"name": self.secret.name, "namespace": self.namespace, "labels": labels},
            "stringData": {"release": _encoded(record)},
        }

    def patch_of_manifest(self, text: str) -> Obj:
        """Return the patch that gives this revision's Secret another manifest."""
        record = _encoded(self._record | {"manifest": text})
        return {"data": {"release": base64.b64encode(record.encode()).decode()}}


def _encoded(record: Obj) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(record))).decode()


class DamagedRecord(UserError):
    """A Secret is labelled as a release but holds none."""
