"""Answers an AdmissionReview's request."""

import base64
from dataclasses import dataclass

import orjson
import structlog

from watchkeeper.controller.annotations import STEERING
from watchkeeper.controller.status.writer import FIELD_MANAGER
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError, failure_status
from watchkeeper.kube.objects import SECRET, Obj, without
from watchkeeper.kube.patches.json_patch import json_patch
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.webhooks.hooks import Hook, Verdict
from watchkeeper.webhooks.reviews import ADMISSION, BadReview, encodable

log = structlog.get_logger("webhooks")

_NEEDED = {"CREATE": ["object"], "UPDATE": ["object", "oldObject"], "DELETE": ["oldObject"], "CONNECT": []}
# Our refusal, which names the slow webhook, must arrive before the API server gives up.
_TIME_TO_REFUSE = 0.3
_WHO_AM_I = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
_BOOKKEEPING = ("finalizers", "managedFields", "generation", "resourceVersion")


class OwnWrites:
    """Recognises the controller's bookkeeping, which must get through even for an invalid resource."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._username: str | None = None

    async def include(self, request: Obj) -> bool:
        # Anyone can name a field manager, and runs share our user, so the changed fields are checked too.
        return (
            request["operation"] == "UPDATE"
            and str((request.get("options") or {}).get("fieldManager")).startswith(FIELD_MANAGER)
            and not any(json_patch(_authored(request["oldObject"]), _authored(request["object"])))
            and await self._is_us((request.get("userInfo") or {}).get("username"))
        )

    async def _is_us(self, username: object) -> bool:
        if self._username is None:
            try:
                self._username = (await self._client.create(_WHO_AM_I))["status"]["userInfo"]["username"]
            except KubeError as error:
                log.warning("Cannot learn our own user name, so our own write is checked", error=str(error))
                return False
        return username == self._username


def _authored(obj: Obj) -> Obj:
    """Leave out what the controller and the API server write."""
    metadata = without(obj.get("metadata") or {}, *_BOOKKEEPING)
    notes = metadata.get("annotations") or {}
    ours = (key for key in notes if key.startswith("watchkeeper.dev/") and key not in STEERING)
    return obj | {"metadata": metadata | {"annotations": without(notes, *ours)}, "status": None}


@dataclass(frozen=True)
class AdmissionEndpoint:
    hook: Hook
    own_writes: OwnWrites
    protocol = ADMISSION

    async def respond(self, request: Obj, timeout: float) -> Obj:
        _check(request)
        operation, webhook = request["operation"], self.hook.webhook
        has_no_object = operation == "CONNECT" or (operation, webhook.type) == ("DELETE", "mutating")
        if has_no_object or await self.own_writes.include(request):
            return {"allowed": True, "status": {"code": 200}}

        async def decide(session: Session) -> Obj:
            if self.hook.gvk == SECRET:
                session.ledger.mask.learn(request.get("object"))
                session.ledger.mask.learn(request.get("oldObject"))
            return self._response(request, await self.hook.runner.admit(request, session), session)

        with structlog.contextvars.bound_contextvars(
            webhook=webhook.path,
            kind=self.hook.gvk.kind,
            namespace=request.get("namespace") or "",
            name=request.get("name") or "",
        ):
            seconds = min(webhook.timeout_seconds, timeout) - _TIME_TO_REFUSE
            return await self.hook.call(decide, seconds, dry_run=bool(request.get("dryRun")))

    def _response(self, request: Obj, verdict: Verdict, session: Session) -> Obj:
        mask = session.ledger.mask
        response: Obj = {"allowed": verdict.refusal is None, "status": {"code": 200}}
        if verdict.warnings:
            # Each becomes an HTTP header, and the API server drops one that has a line break.
            response["warnings"] = [" ".join(encodable(mask(text)).split()) for text in verdict.warnings]
        if (refusal := verdict.refusal) is not None:
            if verdict.code >= 500:
                log.error(f"The {self.hook.name} failed", error=refusal)
                refusal = f"{self.hook.name} failed: {refusal}"
            else:
                log.info(f"Refused {request['operation']}", reason=refusal)
            response["status"] = failure_status(verdict.code, encodable(mask(refusal)))
        elif self.hook.webhook.type == "mutating" and verdict.changed is not None:
            if any(verdict.changed.get(key) != request["object"].get(key) for key in ("apiVersion", "kind")):
                raise UserError("its answer has another apiVersion or kind; give the whole changed object")
            if patch := list(json_patch(request["object"], verdict.changed)):
                encoded = base64.b64encode(orjson.dumps(patch)).decode()
                response |= {"patchType": "JSONPatch", "patch": encoded}
        return response


def _check(request: Obj) -> None:
    operation = request.get("operation")
    if not isinstance(operation, str) or operation not in _NEEDED:
        raise BadReview(f"`request.operation` must be one of {', '.join(_NEEDED)}")
    for key in _NEEDED[operation]:
        if not isinstance(request.get(key), dict) or not isinstance(request[key].get("metadata", {}), dict):
            raise BadReview(f"{operation} needs a Kubernetes object in `request.{key}`")
    for key in ("object", "oldObject", "options", "userInfo"):
        if not isinstance(request.get(key), dict | None):
            raise BadReview(f"`request.{key}` must be an object")
