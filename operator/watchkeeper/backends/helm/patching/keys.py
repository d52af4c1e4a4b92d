"""The keys of one patch."""

from dataclasses import dataclass
from typing import Annotated

from watchkeeper.project.watches.keys import Keys, list_of


@dataclass(frozen=True)
class Patch(Keys):
    """A change to some of the objects that the chart renders."""


Patches = Annotated[tuple[Patch, ...], list_of(Patch)]
