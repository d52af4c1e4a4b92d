"""The helm program, as a child process that can't outlive its caller."""

import asyncio
import os
import re
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

import structlog

from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.support.programs import HELM_MAJOR

log = structlog.get_logger("helm")

SHELL = "/bin/sh"

_OLDEST = (3, 13)  # This is the first with release labels and --dry-run=server.
_TUNING = {
    # Helm asks for discovery anew each time, so a cache on disk is only ever written, file by file.
    "KUBECACHEDIR": os.devnull,
    "HELM_BURST_LIMIT": "1000",  # The API server has its own flow control.
    "HELM_QPS": "1000",
    "GOGC": "200",  # This saves a little CPU and costs a few MiB.
}


class HelmFailed(UserError):
    """Helm ended with an error. The message is Helm's own."""


@dataclass(frozen=True)
class Helm:
    program: Path
    major: int
    home: Path

    @classmethod
    async def find(cls, home: Path) -> "Helm":
        program = await asyncio.to_thread(programs.find, "helm")
        answer = (await cls(program, 0, home).run(["version", "--short"])).decode().strip()
        version = tuple(map(int, re.findall(r"\d+", answer)[:2]))
        if version < _OLDEST:
            raise UserError(f"{program} is Helm {answer}; charts need 3.13 or later on PATH")
        if version[0] != HELM_MAJOR:
            log.warning(
                f"{program} is Helm {answer}, and the default base image has Helm {HELM_MAJOR}, which "
                f"renders some charts differently; put Helm {HELM_MAJOR} first on PATH, or build the base "
                f"image with HELM_VERSION={version[0]}.*"
            )
        return cls(program, version[0], home)

    def scratch(self) -> Path:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)  # A temp cleaner may have removed it.
        return self.home

    async def run(
        self,
        arguments: Sequence[str],
        stdin: bytes = b"",
        kubeconfig: Path | None = None,
        descriptors: Sequence[int] = (),
    ) -> bytes:
        """Return what Helm prints. Without `kubeconfig` it has no cluster. It inherits the `descriptors`."""
        async with _process_group() as group:
            process = await asyncio.create_subprocess_exec(
                self.program,
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=self._environment(kubeconfig),
                process_group=group,
                pass_fds=descriptors,
            )
            try:
                output, errors = await process.communicate(stdin)
            except BaseException:
                os.killpg(group, signal.SIGKILL)
                await process.wait()
                raise
        if process.returncode:
            raise HelmFailed(_cause(errors.decode(errors="replace"), process.returncode))
        return output

    def _environment(self, kubeconfig: Path | None) -> dict[str, str]:
        # HELM_KUBETOKEN, HELM_DRIVER and their like would make Helm bypass the proxy or its records.
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
        folders = {f"HELM_{use}_HOME": str(self.home) for use in ("CACHE", "CONFIG", "DATA")}
        return _TUNING | kept | folders | {"KUBECONFIG": str(kubeconfig or os.devnull)}


@asynccontextmanager
async def _process_group() -> AsyncIterator[int]:
    """Yield a group whose leader kills it when our end of a pipe closes, as it does even at SIGKILL."""
    leader = await asyncio.create_subprocess_exec(
        SHELL, "-c", "read _; kill -s KILL 0", stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0
    )
    try:
        yield leader.pid
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
        await leader.communicate(b"")


def _cause(errors: str, status: int) -> str:
    if status < 0:
        return f"helm was ended by signal {-status}; if memory ran out, raise the operator's limit"
    _, *causes = re.split(r"^Error: (?:[A-Z]+ FAILED: )?", errors, maxsplit=1, flags=re.M)
    cause = causes[0] if causes else errors or f"helm exited with status {status}"
    return cause.replace("Use --debug flag to render out invalid YAML", "").strip()
