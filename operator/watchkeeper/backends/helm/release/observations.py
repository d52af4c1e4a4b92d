"""What was seen of a deployed revision that its manifest can't say. It is kept on the revision's Secret."""

from dataclasses import dataclass, field

import orjson

from watchkeeper.kube.objects import GVK, Obj, Ref, annotations

OBSERVED = "watchkeeper.dev/observed"


@dataclass(slots=True)
class Observations:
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
