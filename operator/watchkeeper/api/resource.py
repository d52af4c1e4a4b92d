"""The resource that a handler is given, and what its class says about its kind."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Literal, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import TypeVar

from watchkeeper.api.edits import Condition, Edit, StatusEdit
from watchkeeper.api.values import Shape, plain
from watchkeeper.controller.annotations import RECORD_FIELD
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, is_deleting, without

SpecT = TypeVar("SpecT", default=dict[str, Any])
StatusT = TypeVar("StatusT", default=dict[str, Any])

# As metav1.Condition has them.
_CONDITION_TYPE = re.compile(r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_REASON = re.compile(r"[A-Za-z]([\w,:]*\w)?", re.ASCII)
_MANAGED = ("conditions", "observedGeneration", RECORD_FIELD)
_NO_OWN_CONDITIONS = "`conditions` is not a field of your own; use set_condition() and condition()"


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. Its type is that of the field at `path`, unless given."""

    name: str
    path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] | None = None
    description: str | None = None
    wide: bool = False  # Only with `-o wide`.


@dataclass(frozen=True)
class Scale:
    """Where `kubectl scale` and autoscalers find the wanted and the actual replicas, and the pods' labels."""

    spec: str = ".spec.replicas"
    status: str = ".status.replicas"
    selector: str | None = None


@dataclass(frozen=True)
class RunInfo:
    """What `resource.run` says of the run that is under way."""

    causes: tuple[str, ...] = ()  # Why it started, such as "created" or "schedule".
    attempt: int = 1  # One more than the failures of this generation since it was last done.
    previous_spec: dict[str, Any] | None = None  # With `keepPreviousSpec`, the last that ended as done.
    scheduled_at: datetime | None = None  # The time of `schedule` that is due, in UTC.
    outputs: Mapping[str, Any] = field(default_factory=dict)  # What earlier steps gave, by their names.


@dataclass(frozen=True)
class Definition:
    spec: Shape
    status: Shape
    api_version: str | None = None
    kind: str | None = None
    generate_crd: bool = False

    # Of the whole kind
    plural: str | None = None
    short_names: Sequence[str] = ()
    categories: Sequence[str] = ()
    scope: Literal["Namespaced", "Cluster"] = "Namespaced"
    other_versions: "Sequence[type[Resource[Any, Any]]]" = ()

    # Of this version
    columns: Sequence[Column] = ()
    scale: Scale | None = None
    served: bool = True
    storage: bool = False
    deprecated: str | None = None


class Resource(Generic[SpecT, StatusT]):
    """One object of a kind. Subclass `Resource[Spec, Status]` for models; as it is, both are dicts.

    What a reconciler does to `status` and the conditions is written when it ends, even by an exception.
    """

    __definition__: ClassVar[Definition] = Definition(Shape(Obj), Shape(Obj))

    spec: SpecT
    status: StatusT
    raw: dict[str, Any]  # The whole object, as it was read.
    vars: Mapping[str, Any] = MappingProxyType({})  # From watches.yaml.
    dry_run: bool = False  # Under `operator plan`: the client changes nothing, and nor should anything else.
    run: RunInfo = RunInfo()
    output: Any = None  # Set it to JSON data or a model, for later steps and for the key `status`.

    def __init_subclass__(
        cls,
        *,
        api_version: str | None = None,
        kind: str | None = None,
        generate_crd: bool = True,
        plural: str | None = None,
        short_names: Sequence[str] = (),
        categories: Sequence[str] = (),
        scope: Literal["Namespaced", "Cluster"] = "Namespaced",
        other_versions: "Sequence[type[Resource[Any, Any]]]" = (),
        columns: Sequence[Column] = (),
        scale: Scale | None = None,
        served: bool = True,
        storage: bool = False,
        deprecated: str | None = None,
    ) -> None:
        super().__init_subclass__()
        if isinstance(short_names, str) or isinstance(categories, str):
            raise TypeError(f"{cls.__name__}: short_names and categories are lists, such as ['app']")
        if scope not in ("Namespaced", "Cluster"):
            raise TypeError(f"{cls.__name__}: scope is {scope!r}; use 'Namespaced' or 'Cluster'")
        spec, status = _shapes(cls)
        cls.__definition__ = Definition(
            spec=spec,
            status=status,
            api_version=api_version,
            kind=kind,
            generate_crd=generate_crd,
            plural=plural,
            short_names=short_names,
            categories=categories,
            scope=scope,
            other_versions=other_versions,
            columns=columns,
            scale=scale,
            served=served,
            storage=storage,
            deprecated=deprecated,
        )

    def __init__(
        self, raw: Mapping[str, Any], *, spec: SpecT | None = None, status: StatusT | None = None
    ) -> None:
        """Read an object; `spec` and `status` replace its own. Raises ValueError, naming the field."""
        definition = self.__definition__
        self.raw = {"metadata": {}, **raw}
        if spec is not None:
            self.raw["spec"] = definition.spec.dump(spec)
        if status is not None:
            stored = self.raw.get("status") or {}
            kept = {key: stored[key] for key in _MANAGED if key in stored}
            self.raw["status"] = kept | definition.status.dump(status)
        self.spec, self.status = self._stored_spec(), self._stored_status()
        self._conditions: dict[str, Condition | None] = {}
        self._record_event: Callable[[Literal["Normal", "Warning"], str, str], None] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'/'.join(filter(None, (self.namespace, self.name)))}>"

    @property
    def name(self) -> str:
        return str(self.raw["metadata"].get("name") or "")

    @property
    def namespace(self) -> str:
        """Empty for a cluster-scoped kind."""
        return str(self.raw["metadata"].get("namespace") or "")

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"].get("uid") or "")

    @property
    def generation(self) -> int:
        return int(self.raw["metadata"].get("generation") or 0)

    @property
    def labels(self) -> dict[str, str]:
        return self._metadata_map("labels")

    @property
    def annotations(self) -> dict[str, str]:
        return self._metadata_map("annotations")

    @property
    def deleting(self) -> bool:
        return is_deleting(self.raw)

    def condition(self, type: str) -> dict[str, Any] | None:
        """Return a condition as it will be written, or None."""
        status = Status(plain(Status.of(self.raw).fields), self.generation or None)
        StatusEdit(Edit({}, {}), self._conditions).apply(status)
        return status.condition(type)

    def set_condition(self, type: str, status: bool | None, reason: str, message: str = "") -> None:
        """None means Unknown. The transition time and the generation are filled in."""
        if not _CONDITION_TYPE.fullmatch(type):
            raise ValueError(f"{type!r} can't be a condition's type; use one word, such as 'Available'")
        if not _REASON.fullmatch(reason):
            raise ValueError(f"{reason!r} can't be a condition's reason; use one word, such as 'NoReplicas'")
        if status is not None and not isinstance(status, bool):
            raise TypeError(f"a condition's status is True, False or None, not {status!r}")
        self._conditions[type] = Condition(status, reason, str(message))

    def remove_condition(self, type: str) -> None:
        self._conditions[type] = None

    def record_event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record a Kubernetes Event, without waiting. Only the resource that is being reconciled does so."""
        if self._record_event:
            self._record_event("Warning" if warning else "Normal", str(reason), str(message))

    def to_dict(self) -> dict[str, Any]:
        """Return the whole object with all changes, and with the fields that the models don't know."""
        definition = self.__definition__
        obj: Obj = plain(self.raw)
        if definition.api_version:
            obj["apiVersion"] = definition.api_version
            obj["kind"] = definition.kind or obj.get("kind") or type(self).__name__
        for key in ("labels", "annotations"):
            if not obj["metadata"].get(key):
                obj["metadata"].pop(key, None)
        spec = Edit(definition.spec.dump(self._stored_spec()), definition.spec.dump(self.spec))
        if (fields := spec.applied_to(obj.get("spec") or {})) or "spec" in obj:
            obj["spec"] = fields
        status, edit = Status.of(obj), status_edit(self)
        if "status" in obj or edit.fields.before != edit.fields.after or edit.conditions:
            edit.apply(status)
            obj["status"] = status.fields
        return obj

    def _metadata_map(self, key: str) -> dict[str, str]:
        if self.raw["metadata"].get(key) is None:
            self.raw["metadata"][key] = {}
        found: dict[str, str] = self.raw["metadata"][key]
        return found

    def _stored_spec(self) -> Any:
        stored = self.raw.get("spec")
        return self.__definition__.spec.parse({} if stored is None else stored, "spec")

    def _stored_status(self) -> Any:
        shape = self.__definition__.status
        hidden = [key for key in _MANAGED if not _has_field(shape, key)]
        return shape.parse(without(Status.of(self.raw).fields, *hidden), "status")


def status_edit(resource: Resource[Any, Any]) -> StatusEdit:
    """Return what has been done to the status so far."""
    shape = resource.__definition__.status
    after = shape.dump(resource.status)
    if "conditions" in after:
        raise ValueError(f"status: {_NO_OWN_CONDITIONS}")
    return StatusEdit(Edit(shape.dump(resource._stored_status()), after), dict(resource._conditions))


def mark_saved(resource: Resource[Any, Any], edit: StatusEdit) -> None:
    """Count later changes from what was saved, so that a field which is set back is written too."""
    resource.raw["status"] = edit.fields.applied_to(Status.of(resource.raw).fields)


def _shapes(cls: type[Resource[Any, Any]]) -> tuple[Shape, Shape]:
    for base in vars(cls).get("__orig_bases__", ()):
        if get_origin(base) is Resource:
            spec, status = map(Shape, get_args(base))
            if _has_field(status, "conditions"):
                raise TypeError(f"{status.annotation.__name__}: {_NO_OWN_CONDITIONS}")
            for name, info in _fields(status).items():
                if info.is_required():
                    raise TypeError(
                        f"{status.annotation.__name__}.{name} needs a default: a new resource has no status"
                    )
            return spec, status
    return cls.__definition__.spec, cls.__definition__.status


def _fields(shape: Shape) -> Mapping[str, Any]:
    model = shape.annotation
    is_model = not shape.is_mapping and isinstance(model, type) and issubclass(model, BaseModel)
    return model.model_fields if is_model else {}


def _has_field(shape: Shape, key: str) -> bool:
    return any(key == (info.serialization_alias or name) for name, info in _fields(shape).items())
