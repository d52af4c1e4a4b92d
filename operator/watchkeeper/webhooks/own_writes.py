"""Recognises the controller's bookkeeping, which must get through even for a resource that is invalid."""

import structlog

from watchkeeper.controller.annotations import STEERING
from watchkeeper.controller.status.writer import FIELD_MANAGER
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.patches.json_patch import json_patch

log = structlog.get_logger("webhooks")

_WHO_AM_I = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
_BOOKKEEPING = ("finalizers", "managedFields", "generation", "resourceVersion")


class OwnWrites:
    """Anyone can name a field manager, and runs share our user. So the change itself must be ours too."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._username: str | None = None

    async def include(self, request: Obj) -> bool:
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
    metadata = {key: value for key, value in (obj.get("metadata") or {}).items() if key not in _BOOKKEEPING}
    metadata["annotations"] = {
        key: value
        for key, value in (metadata.get("annotations") or {}).items()
        if key in STEERING or not key.startswith("watchkeeper.dev/")
    }
    return obj | {"metadata": metadata, "status": None}
