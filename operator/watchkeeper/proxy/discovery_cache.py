"""Discovery documents, which every client fetches first, kept for a moment."""

import re
import time

from watchkeeper.kube.transport import Request, Response, Transport

_DOCUMENT = re.compile(r"/(version|api(/[^/]+)?|apis(/[^/]+){0,2})/?")
_KEEP_SECONDS = 5.0


class DiscoveryCache:
    def __init__(self) -> None:
        self._documents: dict[tuple[str, str], Response] = {}
        self._cleared_at = 0.0

    def clear(self) -> None:
        self._documents = {}
        self._cleared_at = time.monotonic()

    async def fetch(self, request: Request, upstream: Transport, seen: set[tuple[str, str]]) -> Response:
        """`seen` is what this run has had. One that asks again is missing a kind, so it gets the truth."""
        if request.method != "GET" or not _DOCUMENT.fullmatch(request.path):
            return await upstream.send(request)
        if time.monotonic() - self._cleared_at > _KEEP_SECONDS:
            self.clear()
        key, documents = (request.path, request.accept), self._documents
        response = None if key in seen else documents.get(key)
        seen.add(key)
        if response is None:
            response = await upstream.send(request)
            if response.status == 200:
                documents[key] = response
        return response
