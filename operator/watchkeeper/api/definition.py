"""What a resource class says about its kind."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from watchkeeper.api.values import Shape

if TYPE_CHECKING:
    from watchkeeper.api.resource import Resource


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
