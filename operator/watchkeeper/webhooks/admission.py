"""Answers an AdmissionReview's request."""

import base64
from dataclasses import dataclass

import orjson
import structlog

from watchkeeper.kube.errors import failure_status
from watchkeeper.kube.objects import SECRET, Obj
from watchkeeper.kube.patches.json_patch import json_patch
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.webhooks.hooks import Hook, Verdict
from watchkeeper.webhooks.own_writes import OwnWrites
from watchkeeper.webhooks.reviews import ADMISSION, BadReview, printable

log = structlog.get_logger("webhooks")

_NEEDED = {"CREATE": ["object"], "UPDATE": ["object", "oldObject"], "DELETE": ["oldObject"], "CONNECT": []}
_TIME_TO_REFUSE = 0.3  # Our refusal, which names the culprit, must arrive before the API server gives up.


@dataclass(frozen=True)
class AdmissionEndpoint:
    hook: Hook
    own_writes: OwnWrites
    protocol = ADMISSION

    async def respond(self, request: Obj, patience: float) -> Obj:
        _check(request)
        operation, webhook = request["operation"], self.hook.webhook
        has_nothing_to_see = operation == "CONNECT" or (operation, webhook.type) == ("DELETE", "mutating")
        if has_nothing_to_see or await self.own_writes.include(request):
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
            seconds = min(webhook.timeout_seconds, patience) - _TIME_TO_REFUSE
            return await self.hook.call(decide, seconds, dry_run=bool(request.get("dryRun")))

    def _response(self, request: Obj, verdict: Verdict, session: Session) -> Obj:
        mask = session.ledger.mask
        response: Obj = {"allowed": verdict.refusal is None, "status": {"code": 200}}
        if verdict.warnings:
            # Each becomes an HTTP header, and the API server drops one that has a line break.
            response["warnings"] = [" ".join(printable(mask(text)).split()) for text in verdict.warnings]
        if (refusal := verdict.refusal) is not None:
            if verdict.code >= 500:
                log.error(f"The {self.hook.name} failed", error=refusal)
                refusal = f"{self.hook.name} failed: {refusal}"
            else:
                log.info(f"Refused {request['operation']}", reason=refusal)
            response["status"] = failure_status(verdict.code, printable(mask(refusal)))
        elif self.hook.webhook.type == "mutating" and verdict.changed is not None:
            if any(verdict.changed.get(key) != request["object"].get(key) for key in ("apiVersion", "kind")):
                raise UserError("its answer has another apiVersion or kind; give the whole changed object")
            if patch := list(json_patch(request["object"], verdict.changed)):
                response |= {
                    "patchType": "JSONPatch",
                    "patch": base64.b64encode(orjson.dumps(patch)).decode(),
                }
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
