"""One step's patches, as each helm process that renders the chart is given them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog

from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.patching.applying import patch_manifest
from watchkeeper.backends.helm.patching.keys import Patch
from watchkeeper.backends.helm.patching.post_renderer import PostRenderer, post_renderer
from watchkeeper.controller.executor import Run
from watchkeeper.kube.objects import Ref

log = structlog.get_logger("helm")


class Patcher:
    def __init__(self, patches: Sequence[Patch] = ()) -> None:
        self._patches = patches
        self._unmatched: dict[Ref, list[str]] = {}  # What each resource has been warned of.

    @asynccontextmanager
    async def for_helm(self, helm: Helm, run: Run, namespace: str) -> AsyncIterator[PostRenderer]:
        def change(manifest: str) -> str:
            patched, unmatched = patch_manifest(manifest, self._patches, namespace)
            self._warn(run, unmatched)
            return patched

        if not self._patches:
            yield PostRenderer()
            return
        async with post_renderer(helm, change) as renderer:
            yield renderer

    def forget(self, ref: Ref) -> None:
        self._unmatched.pop(ref, None)

    def _warn(self, run: Run, unmatched: list[str]) -> None:
        warned = self._unmatched.pop(run.ref, [])
        if unmatched:
            self._unmatched[run.ref] = unmatched
        for location in unmatched:
            if location not in warned:
                message = (
                    f"The patch at {location} matches nothing that the chart renders; check its target, "
                    "which can't be a hook or in crds/"
                )
                log.warning(message)
                run.record_event("Warning", "PatchMatchesNothing", message)
