"""What can go wrong in a call to the API server."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from watchkeeper.kube.objects import GVK, Obj

DISRUPTION_BUDGET = "DisruptionBudget"  # The cause of a refused eviction.


class KubeError(Exception):
    """A call to the API server failed."""


class Unreachable(KubeError):
    """No answer came, so a write may or may not have happened."""


class BadAnswer(Unreachable):
    """What came is not the API server's answer. The body is left out, as it may be part of a Secret."""

    def __init__(self, call: str, answer: str) -> None:
        super().__init__(
            f"the answer to {call} is not a whole one from the API server: {answer}; "
            "check any proxy or load balancer in between"
        )


class UnknownKind(KubeError):
    def __init__(self, gvk: GVK) -> None:
        super().__init__(f"the cluster does not serve {gvk}; install its CRD, or correct the kind's name")
        self.gvk = gvk


class ApiError(KubeError):
    """The API server refused. `status` is the HTTP code and `body` the Status object."""

    def __init__(self, status: int, body: Obj) -> None:
        super().__init__(body.get("message") or f"the API server answered {status}")
        self.status = status
        self.body = body

    @property
    def reason(self) -> str:
        return str(self.body.get("reason") or "")


def causes_in(status: Obj, reason: str) -> list[str]:
    """Return the messages of a Status object's causes that have this reason."""
    causes = (status.get("details") or {}).get("causes") or ()
    return [str(cause.get("message", "")) for cause in causes if cause.get("reason") == reason]


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def failure_status(code: int, message: str) -> Obj:
    """Return a refusal in the API server's own form."""
    reason = HTTPStatus(code).phrase.replace(" ", "")
    head: Obj = {"kind": "Status", "apiVersion": "v1", "metadata": {}}
    return head | {"status": "Failure", "message": message, "reason": reason, "code": code}
