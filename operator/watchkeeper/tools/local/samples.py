"""Applies the project's samples for `up local --samples`, at the start and when they are saved."""

import json
from collections.abc import Collection
from pathlib import Path

import structlog

from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj, Ref, with_metadata
from watchkeeper.manager.manager import Manager
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.local.live_table import say

log = structlog.get_logger("local")

_ALL_APPLIED = "all applied"  # It is awaited beside the first successful run of each sample.

# The group, kind, namespace and name, since a sample stays the same in another version.
_Key = tuple[str, str, str, str]


class Samples:
    def __init__(self, client: Client, namespace: str, places: Collection[str] = ()) -> None:
        """A sample goes into `namespace`, unless it names one of the `places`."""
        self._client = client
        self._namespace = namespace
        self._places = places
        self._sent: dict[_Key, list[Obj]] = {}  # Several files may describe one object. The last wins.
        self._refused: set[_Key] = set()
        self._is_first = True  # After the first update, a new sample is an edit even if no save was seen.

    @property
    def any_refused(self) -> bool:
        return bool(self._refused)

    async def update(self, project: Project, saved: Collection[Path] = ()) -> list[Ref]:
        """Apply those that are new, changed or saved, and return those that the cluster refused.

        Any save tries the refused ones again, since it may have mended their CRD or webhook.
        """
        wanted: dict[_Key, list[Obj]] = {}
        due = set(self._refused if saved else ())
        for path, samples in project.samples_by_file().items():
            for sample in samples:
                if not sample["metadata"].get("name"):
                    raise UserError(f"{path}: generateName can't be applied; give the sample a metadata.name")
                own = sample["metadata"].get("namespace")
                namespace = own if own in self._places else self._namespace
                key = GVK.of(sample).group, sample["kind"], namespace, sample["metadata"]["name"]
                wanted.setdefault(key, []).append(with_metadata(sample, namespace=namespace))
                if (project.root / path).resolve() in saved:
                    due.add(key)
        for _, kind, _, name in sorted(self._sent.keys() - wanted.keys() - self._refused):
            log.info(f"The sample {kind} {name} is no longer in the project; the cluster keeps it")
        changed = [key for key in wanted if key in due or wanted[key] != self._sent.get(key)]
        refused = {}
        for key in changed:
            for sample in wanted[key]:
                if not await self._apply(sample, is_edit=not self._is_first):
                    refused[key] = Ref.of(sample)
        self._sent, self._is_first = wanted, False
        self._refused = {key for key in self._refused if key in wanted and key not in changed} | set(refused)
        return list(refused.values())

    async def _apply(self, sample: Obj, *, is_edit: bool) -> bool:
        try:
            applied = await self._client.apply(json.loads(json.dumps(sample)))  # A key may be a number.
        except KubeError as error:
            name = f"{sample['kind']} {Ref.of(sample).name}"
            if is_edit and isinstance(error, UnknownKind):  # `create api` may save the CRD a moment later.
                log.warning(f"The sample {name} waits for its kind: {error}")
            else:
                log.error(f"Cannot apply the sample {name}", error=str(error))
            return False
        log.info(f"Applied the sample {Ref.of(applied)}")
        return True


async def apply_and_announce(samples: Samples, project: Project, manager: Manager, hint: str) -> None:
    """Say which were refused or else, later and once, that every one is Ready."""
    reconciled = {(gvk.group, gvk.kind) for gvk in manager.controllers}
    ours = [each for each in project.samples() if (GVK.of(each).group, each["kind"]) in reconciled]
    names = {f"{each['kind']}/{each['metadata'].get('name')}" for each in ours}
    pending = {_ALL_APPLIED, *names} if names else set()

    def finish(item: str) -> None:
        if pending == {item}:
            say(f"\nEvery sample is Ready. {hint}\nPress Ctrl-C to stop.")
        pending.discard(item)

    def note_run(finished: FinishedRun) -> None:
        if finished.decision.is_done:
            finish(f"{finished.run.ref.gvk.kind}/{finished.run.ref.name}")

    manager.runtime.run_listeners.append(note_run)
    if refused := ", ".join(f"{ref.gvk.kind}/{ref.name}" for ref in await samples.update(project)):
        say(f"\nNot every sample was applied: the cluster refused {refused}. Correct that and save the file.")
    else:
        finish(_ALL_APPLIED)
