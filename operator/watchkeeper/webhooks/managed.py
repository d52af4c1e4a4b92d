"""Self-managed certificates. Every replica does the same work, and resourceVersions settle races."""

import asyncio
import base64
import itertools
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import CRD, SECRET, Obj, Ref
from watchkeeper.kube.transport import JSON_PATCH
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Watcher
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.backoff import backoff
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.webhooks.configurations import OPERATOR_LABEL, Names, webhooks_of
from watchkeeper.webhooks.rotation import Keyring
from watchkeeper.webhooks.tls import ServingCertificate

log = structlog.get_logger("webhooks")

_FORMAT = {"watchkeeper.dev/format": "1"}
_SETTLE_SECONDS = 10.0  # Every API server has loaded a new bundle after this long.
_CHECK_SECONDS = 600.0


class ManagedCertificates:
    def __init__(
        self,
        runtime: Runtime,
        names: Names,
        watches: Sequence[Watch],
        serving: ServingCertificate,
        tasks: Tasks,
    ) -> None:
        namespace = os.environ.get("POD_NAMESPACE") or runtime.connection.credentials.namespace
        self._connection = runtime.connection
        self._client = runtime.client
        self._names = names
        self._secret = Ref(SECRET, namespace, names.secret)
        self._watches = watches
        self._serving = serving
        self._tasks = tasks
        self._keyring = Keyring()
        self._published: tuple[bytes, float] | None = None  # The bundle in every target, and since when.
        self._watched: set[Ref] = set()
        self._changed = _ChangeSignal()

    async def start(self) -> None:
        """Return once there is a certificate to serve."""
        for failures in itertools.count(1):
            try:
                await self._sync_secret()
                break
            except KubeError as error:
                if isinstance(error, ApiError) and error.status in (403, 404, 422):
                    raise UserError(
                        f"cannot keep the webhooks' certificate in {self._secret}: {error}; "
                        "check POD_NAMESPACE, and deploy the RBAC that `operator generate manifests` writes"
                    ) from error
                await _pause_after(error, failures)
        self._tasks.spawn(self._keep_current(), "keep the webhooks' certificate")

    async def _keep_current(self) -> None:
        failures = 0
        while True:
            self._changed.clear()
            try:
                await self._sync()
            except KubeError as error:
                failures += 1
                await _pause_after(error, failures)
                continue
            failures = 0
            with suppress(TimeoutError):
                async with asyncio.timeout(_SETTLE_SECONDS if self._keyring.upcoming else _CHECK_SECONDS):
                    await self._changed.wait()

    async def _sync(self) -> None:
        """The targets are read before the Secret, so a bundle is never put over a newer one."""
        self._watch(self._secret)
        targets, problems = await self._targets()
        if problems or any(self._patch_for(target) for target in targets):
            self._published = None
        await self._sync_secret()
        for target in targets:
            if patch := self._patch_for(target):
                version = target["metadata"]["resourceVersion"]
                patch.append({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
                try:
                    await self._client.patch(Ref.of(target), patch, patch_type=JSON_PATCH)
                    log.info(f"Updated the caBundle of {Ref.of(target)}")
                except KubeError as error:
                    problems.append(error)
        if problems:
            raise problems[0]
        if self._published is None or self._published[0] != self._keyring.bundle:
            self._published = self._keyring.bundle, time.monotonic()

    async def _sync_secret(self) -> None:
        live = await self._client.find(self._secret)
        stored = Keyring.of(live) if live else self._keyring  # A deleted Secret is put back as it was.
        bundle, since = self._published or (None, 0.0)
        is_trusted = bundle == stored.bundle and time.monotonic() - since >= _SETTLE_SECONDS
        hosts = self._names.hosts(self._secret.namespace)
        wanted = stored.renewed(hosts, datetime.now(UTC), is_trusted=is_trusted)
        if live is None:
            await self._client.create(self._new_secret() | {"data": wanted.secret_data()})
        elif wanted != stored:
            await self._client.replace(live | {"data": wanted.secret_data()})
        self._keyring = wanted
        assert wanted.serving is not None
        if self._serving.use(wanted.serving):
            log.info(f"Serving the certificate in {self._secret}")

    def _new_secret(self) -> Obj:
        metadata: Obj = {"name": self._secret.name, "namespace": self._secret.namespace}
        metadata |= {"labels": {OPERATOR_LABEL: self._names.project}, "annotations": _FORMAT}
        return {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata}

    async def _targets(self) -> tuple[list[Obj], list[KubeError]]:
        """Return the objects into which our CA is injected. An error for one doesn't stop the rest."""
        refs = self._names.configurations(self._watches)
        found, problems = [], []
        for gvk, _ in webhooks_of(self._watches, "conversion"):
            try:
                plural = (await self._client.discovery.resource(gvk)).plural
                refs.append(Ref(CRD, "", f"{plural}.{gvk.group}"))
            except KubeError as error:
                problems.append(error)
        for ref in refs:
            self._watch(ref)
            try:
                if target := await self._client.find(ref):
                    found.append(target)
            except KubeError as error:
                problems.append(error)
        return found, problems

    def _patch_for(self, target: Obj) -> list[Obj]:
        bundle = base64.b64encode(self._keyring.bundle).decode()
        ours = {"name": self._names.service, "namespace": self._secret.namespace}
        return [
            {"op": "add", "path": f"{path}/clientConfig/caBundle", "value": bundle}
            for path, config in _client_configs(target)
            if ours.items() <= (config.get("service") or {}).items() and config.get("caBundle") != bundle
        ]

    def _watch(self, ref: Ref) -> None:
        if ref not in self._watched:
            self._watched.add(ref)
            fields = f"metadata.name={ref.name}"
            watcher = Watcher(
                self._connection, self._client, ref.gvk, ref.namespace, self._changed, fields=fields
            )
            self._tasks.spawn(watcher.run(), f"watch {ref}")


class _ChangeSignal(asyncio.Event):
    """A watch's sink that only says that something happened."""

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        async for _ in objects:
            pass
        self.set()

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        self.set()


def _client_configs(target: Obj) -> Iterator[tuple[str, Obj]]:
    if target["kind"] != CRD.kind:
        for index, webhook in enumerate(target.get("webhooks") or ()):
            yield f"/webhooks/{index}", webhook["clientConfig"]
    elif webhook := target["spec"].get("conversion", {}).get("webhook"):
        yield "/spec/conversion/webhook", webhook["clientConfig"]


async def _pause_after(error: KubeError, failures: int) -> None:
    is_lost_race = isinstance(error, ApiError) and error.status == 409
    if not is_lost_race and failures.bit_count() == 1:  # Log the 1st, 2nd, 4th, 8th failure and so on.
        log.warning("Cannot keep the webhooks' certificate current, and will keep trying", error=str(error))
    await asyncio.sleep(backoff(failures, first=0.05, longest=LONGEST_PAUSE))
