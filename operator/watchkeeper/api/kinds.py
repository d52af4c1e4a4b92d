"""The ways to name a kind: "Deployment", "apps/v1/Deployment", V1Deployment, or a resource class."""

import re
from typing import Any

from pydantic import BaseModel

from watchkeeper.api.resource import Resource
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import GVK

Kind = str | type[BaseModel] | type[Resource[Any, Any]]

# A name has its group in front only if two groups have the kind, as in CoreV1Event and EventsV1Event.
_MODEL_NAME = re.compile(r"(?P<group>[A-Za-z]*?)V(?P<version>\d+(?:(?:alpha|beta)\d+)?)(?P<kind>[A-Z]\w*)")


def gvk_of(kind: Kind) -> GVK:
    if isinstance(kind, str):
        api_version, _, name = kind.rpartition("/")
        if api_version and name[:1].isupper():
            return GVK.parse(api_version, name)
        if kind in BY_NAME:
            return BY_NAME[kind]
        raise ValueError(
            f"{kind!r} is not one of Kubernetes' own kinds, such as 'Deployment'; "
            "name any other in full, as in 'cert-manager.io/v1/Certificate'"
        )
    if not isinstance(kind, type):
        raise TypeError(f"a kind is a name such as 'Deployment' or a class, not {type(kind).__name__}")
    if issubclass(kind, Resource):
        definition = kind.__definition__
        if definition.api_version is None:
            raise ValueError(f"{kind.__name__} doesn't say its API version; add api_version= to the class")
        return GVK.parse(definition.api_version, definition.kind or kind.__name__)
    for base in kind.__mro__:
        if (parts := _MODEL_NAME.fullmatch(base.__name__)) and parts["kind"] in BY_NAME:
            group = "events.k8s.io" if parts["group"] == "Events" else BY_NAME[parts["kind"]].group
            return GVK(group, f"v{parts['version']}", parts["kind"])
    raise ValueError(f"cannot tell the kind of {kind.__name__}; name it in full, as in 'apps/v1/Deployment'")
