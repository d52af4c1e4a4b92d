"""The controller's own writes to a resource: its status, finalizers and annotations."""

import re
from collections.abc import Callable, Mapping

import structlog

from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.objects import Obj, Ref, annotations
from watchkeeper.kube.patches.merge_patch import apply_merge_patch, merge_patch

log = structlog.get_logger("controller")

FIELD_MANAGER = "watchkeeper-controller"
Remember = Callable[[Obj, Obj], None]  # It is given the resource from before and after each write.
_TRIES = 8
_REJECTED_FIELD = re.compile(r"(?:status\.)?(?:conditions\[(?P<index>\d+)\]|(?P<key>\w+))")


class ResourceGone(Exception):
    """The resource was deleted, and perhaps made anew, since the run read it."""


class ResourceWriter:
    """Each write holds only if the resource is as we last saw it; on a conflict the edit is made again."""

    def __init__(self, client: Client, resource: Obj, remember: Remember, warned: set[str]) -> None:
        self.resource = resource
        self._ref = Ref.of(resource)
        self._uid = resource["metadata"]["uid"]
        self._client = client
        self._remember = remember
        self._warned = warned

    async def edit_metadata(self, make_patch: Callable[[Obj], Obj], manager: str = FIELD_MANAGER) -> None:
        """`make_patch` is given the resource, and returns a merge patch, or nothing."""
        client = Client(self._client.transport, self._client.discovery, manager)
        await self._write(lambda: make_patch(self.resource), client=client)

    async def annotate(self, wanted: Callable[[Obj], Mapping[str, str | None]]) -> None:
        """`wanted` is given the resource, and returns annotations. Only those that differ are sent."""

        def patch() -> Obj:
            found = annotations(self.resource)
            changes = {key: value for key, value in wanted(self.resource).items() if found.get(key) != value}
            return {"metadata": {"annotations": changes}} if changes else {}

        await self._write(patch)

    async def edit_status(self, edit: Callable[[Status], None], generation: int | None) -> None:
        if not await self._has_status():
            return
        rejected: set[tuple[str, str]] = set()
        wanted = Status({}, generation)

        def patch() -> Obj:
            old = Status.of(self.resource)
            wanted.fields = codec.copied(old.fields)
            edit(wanted)
            _undo(wanted, old, rejected)
            changes = merge_patch(old.fields, wanted.fields)
            return {"status": changes} if changes else {}

        for _ in range(_TRIES):
            try:
                await self._write(patch, "status")
                return
            except ApiError as error:
                parts = _rejected_parts(error, wanted) if error.status == 422 else set()
                if parts <= rejected:
                    raise
                rejected |= parts
                wanted.refused_types = {name for part, name in rejected if part == "condition"}
                self._warn_once(
                    f"The CRD's schema refuses part of the status, which is left out: {error}", "schema"
                )

    async def _has_status(self) -> bool:
        if self._ref.gvk.is_built_in:
            return False  # Its conditions belong to Kubernetes: our Ready would take a Pod out of service.
        if "status" in (await self._client.discovery.resource(self._ref.gvk)).subresources:
            return True
        self._client.discovery.forget(self._ref.gvk)
        self._warn_once(
            f"{self._ref.gvk} has no status subresource, so no status is written; "
            "add `subresources: {status: {}}` to its CRD, or set `manageStatus: false`",
            "subresource",
        )
        return False

    async def _write(
        self, make_patch: Callable[[], Obj], subresource: str = "", client: Client | None = None
    ) -> None:
        for attempt in range(_TRIES):
            if not (patch := make_patch()):
                return
            patch.setdefault("metadata", {})["resourceVersion"] = self.resource["metadata"]["resourceVersion"]
            before = self.resource
            try:
                self.resource = await self._send(client or self._client, patch, subresource)
            except ApiError as error:
                if error.status not in (404, 409) or attempt == _TRIES - 1:
                    raise
                live = await self._client.find(self._ref)
                if live is None or live["metadata"]["uid"] != self._uid:
                    raise ResourceGone from error
                self.resource = live
            else:
                self._remember(before, self.resource)
                return

    async def _send(self, client: Client, patch: Obj, subresource: str) -> Obj:
        try:
            return await client.patch(self._ref, patch, subresource=subresource)
        except ApiError as error:
            if error.status != 403 or codec.nests_deeper_than(self.resource, codec.MAX_NESTING - 10):
                raise
        # Upstream needs only `update`, so a role written for it may grant no `patch`.
        return await client.replace(apply_merge_patch(self.resource, patch), subresource=subresource)

    def _warn_once(self, message: str, topic: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning(message)


def _rejected_parts(error: ApiError, status: Status) -> set[tuple[str, str]]:
    parts = set()
    for cause in (error.body.get("details") or {}).get("causes") or ():
        if match := _REJECTED_FIELD.match(cause.get("field") or ""):
            if match["key"]:
                parts.add(("field", match["key"]))
            elif int(match["index"]) < len(status.conditions):
                parts.add(("condition", status.conditions[int(match["index"])].get("type", "")))
    return parts


def _undo(wanted: Status, old: Status, parts: set[tuple[str, str]]) -> None:
    for part, name in sorted(parts):
        if part == "field":
            wanted.fields.pop(name, None)
            if name in old.fields:
                wanted.fields[name] = old.fields[name]
        else:
            wanted.remove_condition(name)
