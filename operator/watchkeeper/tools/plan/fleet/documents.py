"""Spares the API server from describing itself anew to each of thousands of runs."""

from watchkeeper.kube.discovery import DOCUMENT_PATH
from watchkeeper.kube.transport import Request, Response, Transport


class KeptDocuments:
    """Keeps discovery and OpenAPI documents for good, since a plan changes no kind."""

    def __init__(self, cluster: Transport) -> None:
        self._cluster = cluster
        self._kept: dict[tuple[str, str, str], Response] = {}

    async def send(self, request: Request) -> Response:
        is_document = DOCUMENT_PATH.fullmatch(request.path) or request.path.startswith("/openapi/")
        if request.method != "GET" or not is_document:
            return await self._cluster.send(request)
        key = request.path, request.query, request.accept
        response = self._kept.get(key) or await self._cluster.send(request)
        if response.status == 200:
            self._kept[key] = response
        return response
