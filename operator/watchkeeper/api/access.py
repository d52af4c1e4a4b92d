"""What a client's calls have to work with, once they are on the operator's loop."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from watchkeeper.api.edits import StatusEdit
from watchkeeper.kube import client as kube
from watchkeeper.kube.objects import Ref
from watchkeeper.proxy.session import Session

R = TypeVar("R")


class Channel(Protocol):
    """Carries a call to where it is made, and the answer back."""

    def __call__(self, work: Callable[["Access"], Awaitable[R]]) -> Awaitable[R]: ...


@dataclass(frozen=True, slots=True)
class Access:
    """It is also the last stretch of a channel."""

    session: Session
    api: kube.Client  # The session's.
    # It is given the UID of the resource. Only a run has it.
    save_status: Callable[[str, StatusEdit], Awaitable[None]] | None = None
    request_run: Callable[[Ref], None] | None = None  # A webhook lacks it.

    def __call__(self, work: Callable[["Access"], Awaitable[R]]) -> Awaitable[R]:
        return work(self)
