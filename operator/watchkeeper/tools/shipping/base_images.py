"""The names of the base images: `watchkeeper:VERSION[-helm|-python][-ubi]`."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import watchkeeper
from watchkeeper.project.backend import FULL_IMAGE, Backend, backends


@dataclass(frozen=True)
class BaseImage:
    variant: str = FULL_IMAGE
    ubi: bool = False
    version: str = watchkeeper.__version__
    registry: str = ""  # All that comes before `watchkeeper`.

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """Return None for another's image."""
        slim = "|".join({each for backend in backends().values() for each in backend.slim_images})
        found = re.fullmatch(rf"(.*/)?watchkeeper:([\w.-]+?)(?:-({slim}))?(-ubi)?", name)
        return cls(found[3] or FULL_IMAGE, bool(found[4]), found[2], found[1] or "") if found else None

    @property
    def is_local(self) -> bool:
        return self.registry in ("", "localhost/")

    def for_backends(self, used: Collection[Backend]) -> Self:
        """Return the smallest variant that can run content of all these backends."""
        named = (name for backend in used for name in backend.slim_images)
        suited = (name for name in named if all(backend.runs_in(name) for backend in used))
        return replace(self, variant=next(suited, FULL_IMAGE))

    def widened(self, backend: Backend) -> Self:
        """Return the smallest variant that can run this backend, and all that this one can."""
        return self.for_backends([backend, *(x for x in backends().values() if x.runs_in(self.variant))])

    def __str__(self) -> str:
        variant = "" if self.variant == FULL_IMAGE else f"-{self.variant}"
        return f"{self.registry}watchkeeper:{self.version}{variant}{'-ubi' if self.ubi else ''}"
