"""Writes a handler's changes to the status, apart from the controller's write at the end of the run."""

from collections.abc import Callable, Iterable

from watchkeeper.api.edits import StatusEdit
from watchkeeper.api.results import TemporaryError
from watchkeeper.controller.executor import Run
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.writer import ResourceGone, ResourceWriter
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.patches.merge_patch import merge_patch


class StatusSaver:
    def __init__(self, run: Run, warned: set[str]) -> None:
        self._run = run
        self._warned = warned
        self.conflict: str | None = None  # Once there is one, none of the run's changes may be written.

    async def write(self, edit: StatusEdit) -> None:
        await self._edit(self._masked(edit).apply)

    async def save(self, uid: str, edit: StatusEdit) -> None:
        """Raise unless it is stored, since the handler goes on to act on that."""
        run, conditions = self._run, dict(edit.conditions)
        if uid != run.resource["metadata"].get("uid"):
            raise ValueError("save_status() takes the resource that is being reconciled; patch() any other")
        if run.plan:
            return
        if (ready := conditions.get("Ready")) and ready.status:  # The run may yet be cut off.
            del conditions["Ready"]
        edit = self._masked(edit._replace(conditions=conditions))
        seen, changed = Status.of(run.session.ledger.newest(run.resource)).fields, merge_patch(*edit.fields)

        def mark(status: Status) -> None:
            live = {key: status.fields.get(key) for key in changed}
            edit.apply(status)
            if others := [key for key in changed if live[key] not in (seen.get(key), status.fields.get(key))]:
                self.conflict = f"{_named(others)} changed since this run read it, and is not overwritten"
            if self.conflict:
                raise TemporaryError(self.conflict)

        try:
            stored = await self._edit(mark)
        except ResourceGone:
            raise TemporaryError("The status was not saved, since the resource is gone") from None
        if lost := [key for key in merge_patch(stored, edit.fields.applied_to(stored)) if key in changed]:
            fix = "the CRD needs the status subresource, and a schema that takes it"
            if run.ref.gvk.is_built_in:
                fix = f"a {run.ref.gvk.kind} has no status of ours, so patch an annotation"
            raise TemporaryError(f"{_named(lost)} was not saved; {fix}")

    async def _edit(self, edit: Callable[[Status], None]) -> Obj:
        """Return the status as it is stored afterwards."""
        session, resource = self._run.session, self._run.resource
        writer = ResourceWriter(
            session.client, session.ledger.newest(resource), lambda *_: None, self._warned
        )
        await writer.edit_status(edit, resource["metadata"].get("generation"))
        return Status.of(writer.resource).fields

    def _masked(self, edit: StatusEdit) -> StatusEdit:
        mask, conditions = self._run.session.ledger.mask, edit.conditions.items()
        return edit._replace(
            conditions={type_: new and new._replace(message=mask(new.message)) for type_, new in conditions}
        )


def _named(keys: Iterable[str]) -> str:
    return ", ".join(f"status.{key}" for key in keys)
