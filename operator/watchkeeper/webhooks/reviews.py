"""The envelope that admission and conversion share: a review with a request, answered by a response."""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from watchkeeper.kube import codec
from watchkeeper.kube.errors import failure_status
from watchkeeper.kube.objects import Obj
from watchkeeper.webhooks.configurations import REVIEW_VERSIONS

MIB = 1 << 20
_UID = re.compile(rb'"request"\s*:\s*\{\s*"uid"\s*:\s*"([\w.:-]{1,128})"')


class BadReview(Exception):
    """The request is malformed, and is answered with this HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Protocol:
    group: str
    kind: str
    size_limit: int


ADMISSION = Protocol("admission.k8s.io", "AdmissionReview", 7 * MIB)  # It holds two objects of 3 MiB.
CONVERSION = Protocol("apiextensions.k8s.io", "ConversionReview", 128 * MIB)  # It may hold a whole list.


class Review:
    """Keeps what it can of even a bad body, so that a refusal echoes the UID and the version."""

    def __init__(self, protocol: Protocol, body: bytes) -> None:
        self._protocol = protocol
        self._size = len(body)
        content = _decoded(protocol, body) if self._size < protocol.size_limit else None
        self._content: Obj | None = content if isinstance(content, dict) else None
        self._versions = [f"{protocol.group}/{version}" for version in REVIEW_VERSIONS]
        self._version = (self._content or {}).get("apiVersion") or self._versions[0]
        self._request = (self._content or {}).get("request")
        if isinstance(self._request, dict):
            self.uid = uid if isinstance(uid := self._request.get("uid"), str) else ""
        else:
            self.uid = found[1].decode() if (found := _UID.search(body)) else ""

    def checked_request(self, content_type: str) -> Obj:
        kind, limit = self._protocol.kind, self._protocol.size_limit
        if not self._size:
            raise BadReview(f"the body is empty; send a JSON {kind}")
        if self._size >= limit:
            raise BadReview(f"the body is too large; send less than {limit // MIB} MiB", 413)
        if content_type != "application/json":
            raise BadReview(f"the content type is {content_type}; send application/json", 415)
        if self._content is None:
            raise BadReview(f"the body is not a JSON object; send a JSON {kind}")
        if self._version not in self._versions or self._content.get("kind", kind) != kind:
            raise BadReview(f"this path takes the kind {kind} of {' or '.join(self._versions)}")
        if not isinstance(self._request, dict):
            raise BadReview(f"the {kind} has no `request`")
        if not self.uid:
            raise BadReview(f"the {kind} has no `request.uid`")
        return self._request

    def answer(self, response: Obj) -> bytes:
        version = self._version if self._version in self._versions else self._versions[0]
        head = {"apiVersion": version, "kind": self._protocol.kind}
        return orjson.dumps(head | {"response": {"uid": self.uid, **response}})

    def refusal(self, code: int, message: str) -> bytes:
        status = failure_status(code, encodable(message))
        is_admission = self._protocol is ADMISSION
        return self.answer({"allowed": False, "status": status} if is_admission else {"result": status})


def encodable(text: str) -> str:
    """JSON can't carry the lone surrogates that stand for undecodable bytes."""
    return text.encode(errors="replace").decode()


def _decoded(protocol: Protocol, body: bytes) -> Any:
    try:
        # `codec` cuts what is nested too deeply, which suits a patch but not an object that is sent back.
        return codec.loads(body) if protocol is ADMISSION else orjson.loads(body)
    except (ValueError, RecursionError):
        return None
