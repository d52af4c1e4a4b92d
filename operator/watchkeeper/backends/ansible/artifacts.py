"""Each resource's folder: Ansible's working directory, and the output of the latest runs."""

import shutil
from collections import OrderedDict, deque
from contextlib import suppress
from pathlib import Path

import structlog

from watchkeeper.backends.ansible.engine import RUN_RESTARTED, Event
from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.objects import Ref
from watchkeeper.support.logs import Mask

log = structlog.get_logger("runner")

TOTAL_BYTES = 64 << 20
RUN_CHARACTERS = 2 << 20
_FOLDER_BYTES = 16 << 10  # This allows for a run's folders and for its file's last block.
_UPSTREAM_FOLDER = "ansible-operator"


class Transcript:
    """Collects a run's output, and leaves out the middle if it is long."""

    def __init__(self, mask: Mask, limit: int = RUN_CHARACTERS) -> None:
        self._mask = mask
        self._half = limit // 2
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._head_size = self._tail_size = 0
        self._cut = False

    def take(self, event: Event) -> None:
        text = "[The run starts again]" if event["event"] == RUN_RESTARTED else event.get("stdout")
        if not text:
            return
        if len(text) > self._half:  # Mask it first, since part of a secret would not be recognised.
            text = shorten(self._mask(text), self._half)
        if not self._tail and self._head_size + len(text) <= self._half:
            self._head.append(text)
            self._head_size += len(text)
            return
        self._tail.append(text)
        self._tail_size += len(text)
        while self._tail_size > self._half:
            self._tail_size -= len(self._tail.popleft())
            self._cut = True

    def text(self) -> str:
        """Masking at the end also hides a value that was printed before it became a Secret."""
        gap = ["[Output is left out here]"] if self._cut else []
        return self._mask("\n".join([*self._head, *gap, *self._tail, ""]))


class Artifacts:
    def __init__(self, workspace: Path, budget: int = TOTAL_BYTES) -> None:
        self._root = workspace / _UPSTREAM_FOLDER / "runner"
        self._link = workspace.parent / _UPSTREAM_FOLDER
        self._budget = min(budget, shutil.disk_usage(workspace).total // 4)
        self._sizes: OrderedDict[tuple[Ref, str], int] = OrderedDict()  # The oldest run comes first.
        self._jobs: dict[Ref, list[str]] = {}
        self._total = 0

    def link_from_upstream_path(self) -> None:
        """Link /tmp/ansible-operator to our folder, unless another operator is using that path."""
        with suppress(OSError):
            if self._link.is_symlink() and not self._link.exists():
                self._link.unlink()
            self._root.mkdir(parents=True, exist_ok=True)
            self._link.symlink_to(self._root.parent)

    def close(self) -> None:
        with suppress(OSError):
            if self._link.readlink() == self._root.parent:
                self._link.unlink()

    def project_folder(self, ref: Ref) -> Path:
        return self._folder_of(ref) / "project"

    def save(self, ref: Ref, job: str, output: str, keep: int) -> None:
        """Store a run's output, and keep the resource's last `keep` runs. With 0, keep all that fit."""
        content = output.encode(errors="replace")
        jobs = self._jobs.get(ref, [])
        for old in jobs[: max(len(jobs) + 1 - keep, 0) if keep > 0 else 0]:
            self._drop(ref, old)
        size = len(content) + _FOLDER_BYTES
        while self._sizes and self._total + size > self._budget:
            self._drop(*next(iter(self._sizes)))
        self._jobs.setdefault(ref, []).append(job)
        self._sizes[ref, job] = size
        self._total += size
        try:
            _write(self._folder_of(ref) / "artifacts", job, content)
        except OSError as error:
            log.warning(f"Cannot keep the run's output: {error}")
            self._drop(ref, job)

    def forget(self, ref: Ref) -> None:
        for job in self._jobs.pop(ref, ()):
            self._total -= self._sizes.pop((ref, job))
        own = self._folder_of(ref)
        shutil.rmtree(own, ignore_errors=True)
        with suppress(OSError):
            for folder in own.parents[: len(own.parts) - len(self._root.parts) - 1]:
                folder.rmdir()

    def _drop(self, ref: Ref, job: str) -> None:
        self._total -= self._sizes.pop((ref, job))
        self._jobs[ref].remove(job)
        folder = self._folder_of(ref) / "artifacts"
        if self._jobs[ref]:
            folder /= job
        else:
            del self._jobs[ref]
        shutil.rmtree(folder, ignore_errors=True)

    def _folder_of(self, ref: Ref) -> Path:
        return self._root.joinpath(*ref.gvk, ref.namespace, ref.name)


def upstream_inventory(ref: Ref) -> str:
    """Some roles, such as those of Galaxy's operator, split this path to find their own kind."""
    return str(Path("/tmp", _UPSTREAM_FOLDER, "runner", *ref.gvk, ref.namespace, ref.name, "inventory/hosts"))


def _write(folder: Path, job: str, content: bytes) -> None:
    (folder / job).mkdir(mode=0o700, parents=True)
    (folder / job / "stdout").touch(0o600)
    (folder / job / "stdout").write_bytes(content)
    (folder / "latest").unlink(missing_ok=True)
    (folder / "latest").symlink_to(job)
