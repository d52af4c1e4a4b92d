"""Writes a chart's fields to one live object."""

from watchkeeper.backends.helm.objects import drift
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.objects import Obj, Ref

_TRIES = 8


async def restore(
    client: Client, wanted: Obj, live: Obj, before: Obj | None = None, *, dry_run: bool = False
) -> Obj:
    """Return the object as the API server has it afterwards. `before` is as for `drift.restored`."""
    ref, whole_lists, tries = Ref.of(live), False, 0
    while True:
        patch = drift.differences(wanted, live, before, whole_lists=whole_lists)
        # A merge patch replaces lists, so it would undo a change that was made since the read.
        patch.setdefault("metadata", {})["resourceVersion"] = live["metadata"]["resourceVersion"]
        try:
            return await client.patch(ref, patch, dry_run=dry_run)
        except ApiError as error:
            tries += 1
            if error.status == 409 and tries < _TRIES:
                live = await client.get(ref)
            elif error.status == 422 and not whole_lists:
                whole_lists = True  # Somebody's item may rule the chart's out.
            else:
                raise
