"""The key `rollout`."""

import re
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

from pydantic import PlainValidator, WithJsonSchema

from watchkeeper.kube.selectors import Selector
from watchkeeper.project.watches.keys import Duration, Keys, read_by
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.selectors import Matcher

_DEFAULT_TIMEOUT = 600.0
_SHARE_SCHEMA = {
    "anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": r"^([0-9]+ ?%?|.*\$.*)$"}]
}


class Share(NamedTuple):
    """A number of resources, or a percentage of them."""

    amount: int
    is_percentage: bool = False

    def of(self, total: int) -> int:
        """A percentage is rounded down, but to no less than one, or nothing could ever start."""
        return max(1, total * self.amount // 100) if self.is_percentage else self.amount


def _read_share(section: Section, key: str) -> Share | None:
    if (text := section.text(key)) is None:
        return None
    if match := re.fullmatch(r"\+?([0-9]{1,7})(?:\.0+)? ?(%?)", text):
        share = Share(int(match[1]), bool(match[2]))
        if share.amount and not (share.is_percentage and share.amount > 100):
            return share
    section.error(key, f"{quote(text)} is not allowed; give a whole number from 1, or 1% to 100%")
    return None


_ONE = Share(1)


@dataclass(frozen=True)
class Rollout(Keys):
    """How a new revision of the content reaches the resources that exist."""

    max_unavailable: Annotated[
        Share, PlainValidator(Share._make), read_by(_read_share), WithJsonSchema(_SHARE_SCHEMA)
    ] = _ONE
    """How many resources may be in their turn at once: a number, or a percentage such as 5%."""
    canary: Matcher = field(default_factory=Selector)
    """The resources with these labels go first, and the rest wait until all of those are up."""
    timeout: Duration = None
    """A turn that takes longer halts the rollout. The default is 10m."""

    @property
    def seconds(self) -> float:
        return self.timeout or _DEFAULT_TIMEOUT

    def checked(self, section: Section) -> Self:
        if (text := section.text("timeout")) and not re.search(r"[1-9]", text) and "0" in text:
            section.error("timeout", "must be more than 0; to wait for long, give a time such as 24h")
        return self
