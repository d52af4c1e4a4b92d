"""A resource's status while it is being edited."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from watchkeeper.kube.objects import Obj
from watchkeeper.support.timestamps import timestamp

MAX_MESSAGE_CHARACTERS = 8192
ConditionStatus = Literal["True", "False", "Unknown"]


class Condition(NamedTuple):
    status: ConditionStatus
    reason: str
    message: str


class Status:
    """Whatever is not set here stays as it is: other keys, other conditions and their extra fields."""

    def __init__(self, fields: Obj, generation: int | None) -> None:
        self.fields = fields
        self.generation = generation  # The generation that the run saw.
        self.refused_types: Collection[str] = ()  # The conditions that the CRD's schema is known to refuse.

    @classmethod
    def of(cls, resource: Obj) -> "Status":
        fields = resource.get("status")
        return cls(fields if isinstance(fields, dict) else {}, resource["metadata"].get("generation"))

    @property
    def conditions(self) -> list[Obj]:
        found = self.fields.get("conditions")
        return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []

    def condition(self, type_: str) -> Obj | None:
        found = self.fields.get("conditions")
        for entry in found if isinstance(found, list) else ():  # A run asks this some twenty times.
            if isinstance(entry, dict) and entry.get("type") == type_:
                return entry
        return None

    def set_condition(
        self, type_: str, status: ConditionStatus, reason: str | None, message: str | None, **extra: object
    ) -> None:
        """Replace a condition, in place. None leaves a field out. The time moves only with `status`."""
        old = self.condition(type_)
        since = old.get("lastTransitionTime") if old and old.get("status") == status else None
        values = {"type": type_, "status": status, "reason": reason, "message": message and shorten(message)}
        new = {key: value for key, value in (values | extra).items() if value is not None}
        new["lastTransitionTime"] = since or timestamp()
        if old is not None:
            old.clear()
            old.update(new)
        elif isinstance(conditions := self.fields.get("conditions") or [], list):
            self.fields["conditions"] = [*conditions, new]

    def remove_condition(self, type_: str) -> None:
        if (old := self.condition(type_)) is not None:
            self.fields["conditions"].remove(old)


def shorten(message: str, limit: int = MAX_MESSAGE_CHARACTERS) -> str:
    """Cut out the middle: the start says what failed, and the end often says why."""
    if len(message) > limit:
        gap = " [...] "
        half = (limit - len(gap)) // 2
        message = message[:half] + gap + message[-half:]
    return message.encode(errors="replace").decode()  # JSON can't carry half a surrogate pair.
