"""The cluster as it would be: the objects that a plan has written, over those that are there."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import orjson

from watchkeeper.kube.errors import failure_status
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.target import Target


class Key(NamedTuple):
    """An object, in whichever version of its kind."""

    group: str
    plural: str
    namespace: str
    name: str

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(target.group, target.plural, target.namespace, target.name)

    def refusal(self, code: int, reason: str, fault: str) -> Response:
        """Word a refusal as the API server does, since clients look at the reason and the text."""
        status = failure_status(code, f'{f"{self.plural}.{self.group}".rstrip(".")} "{self.name}" {fault}')
        details = {"name": self.name, "group": self.group, "kind": self.plural}
        return answer(status | {"reason": reason, "details": details}, code)

    def not_found(self) -> Response:
        return self.refusal(404, "NotFound", "not found")


@dataclass
class Planned:
    live: Obj | None  # What the cluster has.
    latest: Obj  # What the plan last made of it.
    deleted: bool = False
    # Set if the plan created it: what was asked for, without the server's defaults and allocations.
    written: Obj | None = None
    unverified: str = ""  # Why the API server could not check it.
    applied: dict[str, Obj] = field(default_factory=dict)  # Each field manager's last server-side apply.

    @property
    def is_new(self) -> bool:
        return self.written is not None


State = dict[Key, Planned]


def answer(content: Obj, status: int = 200) -> Response:
    return Response(status, orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS))
