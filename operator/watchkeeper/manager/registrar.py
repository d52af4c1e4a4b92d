"""Registers the webhooks of an operator that has no Service: in `up local`, `test`, `rbac` and pytest."""

import base64
import hashlib
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import orjson
import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind, failure_status
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref, annotations, without
from watchkeeper.kube.transport import JSON_PATCH
from watchkeeper.kube.waiting import Poll
from watchkeeper.manager.settings import LOOPBACK, Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import certificates
from watchkeeper.support.errors import UserError
from watchkeeper.webhooks import configurations
from watchkeeper.webhooks.configurations import CONFIGURATION_KINDS, NAMESPACE_LABEL, webhooks_of
from watchkeeper.webhooks.reviews import ADMISSION
from watchkeeper.webhooks.server import Endpoint

log = structlog.get_logger("webhooks")

_CANARY_PATH = "/_canary"
_CANARY_LABEL = "watchkeeper.dev/canary"
_CANARY_NAME = "canary.watchkeeper.dev"
_SAVED_CONVERSION = "watchkeeper.dev/saved-conversion-v1"
_LOAD_SECONDS = 20.0  # The API server gets this long to act on a changed configuration.


@dataclass(frozen=True)
class _Canary:
    """A probe webhook. Its refusal holds a token, which proves that the API server reached this process."""

    token: str
    protocol = ADMISSION

    async def respond(self, request: Obj, timeout: float) -> Obj:
        return {"allowed": False, "status": failure_status(403, f"heard {self.token}")}


def keeping_conversion(crd: Obj, live: Obj | None) -> Obj:
    """Return the CRD with the conversion webhook that a registrar has put into the live one, if it has."""
    if live is None or _SAVED_CONVERSION not in annotations(live):
        return crd
    return crd | {"spec": crd["spec"] | {"conversion": live["spec"]["conversion"]}}


class LocalRegistrar:
    """Registers webhooks by their URL on this machine, until the operator stops.

    Names come from the project's path, so that a run replaces what a killed one left behind.
    """

    def __init__(
        self,
        client: Client,
        settings: Settings,
        *,
        in_sandbox: bool,
        namespace_labels: Mapping[str, str] | None = None,
        namespaces: Sequence[str] = (),
        instance: str = "",
        say: Callable[[str], None] | None = None,
    ) -> None:
        """Outside a sandbox, a call that fails is ignored, whatever watches.yaml says.

        With `namespace_labels`, the webhooks hear only of objects in the namespaces that have those, and
        with `namespaces` only in those. `instance` keeps apart several operators of one project.
        """
        self._namespaces = namespaces
        self._namespace_labels = dict(namespace_labels or {})
        self._warn = say or log.warning
        self._client = client
        self._options = settings.webhooks
        self._in_sandbox = in_sandbox
        self._canary = _Canary(secrets.token_hex(8))
        self._serves_canary = False
        self._host = LOOPBACK if self._options.host in ("", "0.0.0.0", "::") else self._options.host
        self._url = ""
        self._authority = b""
        place = settings.watches_file.resolve()
        folder = re.sub(r"[^a-z0-9]+", "-", place.parent.name.lower())[:40].strip("-")
        self._name = f"watchkeeper-local-{folder}-{hashlib.sha256(bytes(place)).hexdigest()[:8]}"
        self._name += "".join(f"-{value}" for value in (*self._namespace_labels.values(), instance) if value)
        self._created: dict[Ref, str] = {}  # The UIDs tell ours from a later run's of the same name.
        self._converted: set[Ref] = set()

    def issue_certificate(self) -> certificates.KeyPair:
        authority = certificates.create_authority("watchkeeper-local-ca")
        self._authority = authority.certificate
        return certificates.issue(authority, "watchkeeper-local", hosts=[self._host])

    async def register(self, watches: Sequence[Watch], endpoints: dict[str, Endpoint], port: int) -> None:
        """Make the cluster call these webhooks and no others of ours, or say why it doesn't."""
        if not self._authority and (folder := self._options.cert_path):
            beside = folder / "ca.crt"
            self._authority = (beside if beside.exists() else folder / self._options.cert_name).read_bytes()
        endpoints[_CANARY_PATH] = self._canary
        self._serves_canary = True
        try:
            await self.put_in_force(watches, port)
        except (KubeError, UserError) as error:
            self._warn(f"No webhook is registered: {error}")
            await self.unregister()

    async def unregister(self) -> None:
        for ref in [*self._created, *self._converted]:
            try:
                await (self._restore_conversion(ref) if ref.gvk == CRD else self._delete(ref))
            except KubeError as error:
                self._warn(f"Cannot take our webhooks out of {ref}: {error}")

    async def put_in_force(self, watches: Sequence[Watch], port: int) -> None:
        """Like `register`, but it raises its errors, and the server may be another process's, or down."""
        self._url = f"https://{f'[{self._host}]' if ':' in self._host else self._host}:{port}"
        for gvk in CONFIGURATION_KINDS.values():
            if (ref := Ref(gvk, "", self._name)) not in self._created and await self._delete_leftover(ref):
                log.info(f"Removed {ref}, which an earlier run left behind")
        # This name sorts before ours, or a mutating webhook that is down would refuse the dry run first.
        canary = self._name.replace("local", "canary", 1)
        for webhook_type in CONFIGURATION_KINDS:
            await self._put(webhook_type, canary, [self._canary_entry()])
        await self._wait_for_canary(present=True)

        plurals = await self._plurals(watches)
        served = [watch for watch in watches if watch.gvk in plurals]
        paths = await self._register_conversions(served, plurals)
        for webhook_type in CONFIGURATION_KINDS:
            webhooks = [
                (gvk, webhook if self._in_sandbox else replace(webhook, failure_policy="Ignore"))
                for gvk, webhook in webhooks_of(served, webhook_type)
            ]
            entries = configurations.entries(webhooks, plurals, self._client_config, None)
            for entry in entries:
                self._narrow(entry)
            await self._put(webhook_type, self._name, entries)
            paths += [webhook.path for _, webhook in webhooks]
            await self._put(webhook_type, canary, [])
        # The API server loads changes in order: once the canaries are gone, the real ones are in force.
        await self._wait_for_canary(present=False)
        if paths:
            policy = "" if self._in_sandbox else ", with failurePolicy Ignore"
            log.info(f"Registered the webhooks {', '.join(dict.fromkeys(paths))} at {self._url}{policy}")

    def _narrow(self, entry: Obj) -> None:
        if self._namespace_labels:
            selector = entry.setdefault("namespaceSelector", {})
            selector["matchLabels"] = selector.get("matchLabels", {}) | self._namespace_labels
        if self._namespaces:
            selector = entry.setdefault("namespaceSelector", {})
            named = {"key": NAMESPACE_LABEL, "operator": "In", "values": list(self._namespaces)}
            selector["matchExpressions"] = [*(selector.get("matchExpressions") or ()), named]

    async def _plurals(self, watches: Sequence[Watch]) -> dict[GVK, str]:
        plurals = {}
        for watch in watches:
            if not watch.webhooks:
                continue
            try:
                resource = await self._client.discovery.resource(watch.gvk)
            except UnknownKind as error:
                self._warn(f"The webhooks of {watch.gvk.kind} are not registered: {error}")
                continue
            if self._namespace_labels and not resource.namespaced:
                self._warn(
                    f"The webhooks of {watch.gvk.kind} are not registered: they would hear of others' objects"
                )
            else:
                plurals[watch.gvk] = resource.plural
        return plurals

    def _client_config(self, path: str) -> Obj:
        return {"url": self._url + path, "caBundle": base64.b64encode(self._authority).decode()}

    async def _put(self, webhook_type: str, name: str, entries: list[Obj]) -> None:
        wanted = configurations.configuration(webhook_type, name, entries)
        ref = Ref.of(wanted)
        if not entries:
            await self._delete(ref)
        elif ref in self._created and await self._client.find(ref):
            await self._client.patch(ref, {"webhooks": entries})
        else:
            await self._delete_leftover(ref)
            self._created[ref] = (await self._client.create(wanted))["metadata"]["uid"]

    async def _delete(self, ref: Ref) -> None:
        if uid := self._created.get(ref):
            await self._client.delete(ref, uid=uid)
            del self._created[ref]

    async def _delete_leftover(self, ref: Ref) -> bool:
        """Delete a configuration of our name only if an earlier run made all of its webhooks."""
        if (found := await self._client.find(ref)) is None:
            return False
        webhooks = found.get("webhooks")
        if not webhooks or not all(
            each["name"].endswith(".watchkeeper.dev") and "url" in each["clientConfig"] for each in webhooks
        ):
            raise UserError(f"{ref} has our name but was not made by `operator up local`; delete it yourself")
        seen = found["metadata"]
        return await self._client.delete(ref, uid=seen["uid"], version=seen["resourceVersion"])

    def _canary_entry(self) -> Obj:
        return {
            "name": _CANARY_NAME,
            "clientConfig": self._client_config(_CANARY_PATH),
            "rules": [configurations.rule(NAMESPACE, "namespaces", ["CREATE"])],
            "objectSelector": {"matchLabels": {_CANARY_LABEL: self._canary.token}},
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",  # A failed call then says why. Only our own dry run matches.
            "sideEffects": "None",
            "timeoutSeconds": 5,
        }

    async def _wait_for_canary(self, *, present: bool) -> None:
        poll = Poll(_LOAD_SECONDS, longest=0.05)
        while await self._canary_answers() != present:
            if not await poll.again():
                raise UserError("the API server doesn't act on webhook configurations")

    async def _canary_answers(self) -> bool:
        token = self._canary.token
        metadata = {"name": f"watchkeeper-canary-{token}", "labels": {_CANARY_LABEL: token}}
        namespace = {"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": metadata}
        try:
            await self._client.create(namespace, dry_run=True)
        except ApiError as error:
            if f"heard {token}" in str(error):
                return True
            if _CANARY_NAME in str(error):
                if not self._serves_canary:
                    return True  # The failed call shows that the configuration is loaded.
                raise UserError(
                    f"the API server cannot call back to {self._url} ({error}). "
                    "To try webhooks, use `operator up local --sandbox`, or deploy the operator"
                ) from error
            if "webhook" not in str(error) and "Policy" not in str(error):  # Others may refuse the dry run.
                raise
        return False

    async def _register_conversions(self, watches: Sequence[Watch], plurals: dict[GVK, str]) -> list[str]:
        paths, stale = [], set(self._converted)
        for gvk, webhook in webhooks_of(watches, "conversion"):
            ref = Ref(CRD, "", f"{plurals[gvk]}.{gvk.group}")
            stale.discard(ref)
            if (crd := await self._client.find(ref)) is None:
                log.warning(f"{gvk} has no CRD, so it can't have a conversion webhook")
            elif self._in_sandbox or self._options.register_conversion:
                # After a killed run, the original is in the annotation and not in the spec.
                present = orjson.dumps(crd["spec"]["conversion"]).decode()
                ours = configurations.conversion(self._client_config(webhook.path))
                self._converted.add(ref)
                await self._set_conversion(crd, ours, annotations(crd).get(_SAVED_CONVERSION) or present)
                paths.append(webhook.path)
            elif self._namespace_labels:
                self._warn(
                    f"The conversion of {gvk.kind} is not registered: it would serve the whole cluster"
                )
            else:
                await self._apply_saved_conversion(crd)
                log.warning(
                    f"The conversion of {gvk.kind} is not registered: it has no failurePolicy, so a killed "
                    "run would leave the kind unreadable. To accept that, add --register-conversion"
                )
        for ref in stale:
            await self._restore_conversion(ref)
        return paths

    async def _restore_conversion(self, ref: Ref) -> None:
        self._converted.discard(ref)
        if crd := await self._client.find(ref):
            config = crd["spec"]["conversion"].get("webhook", {}).get("clientConfig", {})
            if config.get("caBundle") == base64.b64encode(self._authority).decode():
                await self._apply_saved_conversion(crd)

    async def _apply_saved_conversion(self, crd: Obj) -> None:
        with suppress(KeyError, ValueError):
            await self._set_conversion(crd, orjson.loads(annotations(crd)[_SAVED_CONVERSION]), None)

    async def _set_conversion(self, crd: Obj, conversion: Obj, saved: str | None) -> None:
        kept = without(annotations(crd), _SAVED_CONVERSION)
        if saved:
            kept[_SAVED_CONVERSION] = saved
        values = {"/spec/conversion": conversion, "/metadata/annotations": kept}
        patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
        await self._client.patch(Ref.of(crd), patch, patch_type=JSON_PATCH)
