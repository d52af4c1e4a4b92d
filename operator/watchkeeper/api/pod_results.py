"""What comes of a command in a pod, and of an eviction."""

from dataclasses import dataclass, field

from watchkeeper.api.results import TemporaryError, Waiting


@dataclass(frozen=True)
class ExecResult:
    """`stdout` and `stderr` are read as UTF-8, with a replacement character for whatever is not."""

    exit_code: int
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr: str = field(default="", repr=False)

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")


class ExecFailed(TemporaryError):
    """A command's exit code was not 0. Unless this is caught, the run fails and is retried."""

    def __init__(self, msg: str, result: ExecResult) -> None:
        super().__init__(msg)
        self.result = result


class EvictionBlocked(Waiting):
    """A PodDisruptionBudget does not allow the eviction now. Unless this is caught, the run waits."""
