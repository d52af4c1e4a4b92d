"""Finds a kind by a name that a person typed."""

import asyncio
from collections.abc import Iterable

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, BadAnswer
from watchkeeper.kube.objects import GVK
from watchkeeper.support.errors import UserError

_GROUPS_AT_ONCE = 8


async def kinds_named(client: Client, text: str) -> list[GVK]:
    """Return the preferred version in each group. As for kubectl, `deploy` and `deployments.apps` will do."""
    return (await _search(client, text))[0]


async def _search(client: Client, text: str) -> tuple[list[GVK], list[str]]:
    """Also return the group versions that did not answer, as one behind a broken APIService doesn't."""
    word, _, wanted_group = text.lower().partition(".")
    turns, silent = asyncio.Semaphore(_GROUPS_AT_ONCE), []

    async def search(group: str, versions: list[str]) -> GVK | None:
        async with turns:
            for version in versions:
                try:
                    for resource in await client.discovery.resources(group, version):
                        if word in (resource.gvk.kind.lower(), resource.plural, *resource.other_names):
                            return resource.gvk
                except (ApiError, BadAnswer):
                    silent.append(f"{group}/{version}")
        return None

    groups = await client.discovery.groups()
    found = await asyncio.gather(*(search(*each) for each in groups.items() if wanted_group in ("", each[0])))
    return [gvk for gvk in found if gvk], sorted(silent)


async def find_kind(client: Client, text: str, preferred: Iterable[GVK] = ()) -> GVK:
    """Return the one kind that is meant: a preferred one, else a built-in one, else the only one."""
    found, silent = await _search(client, text)
    groups = {(gvk.group, gvk.kind) for gvk in found}
    ours = {gvk.group: gvk for gvk in reversed(list(preferred)) if (gvk.group, gvk.kind) in groups}
    found = list(ours.values()) or [gvk for gvk in found if gvk.is_built_in][:1] or found
    if not found and silent:
        raise UserError(f"found no kind called {text!r}, but {', '.join(silent)} did not list its kinds")
    if not found:
        raise UserError(f"the cluster has no kind called {text!r}; check the spelling, or install its CRD")
    if len(found) > 1:
        names = ", ".join(f"{gvk.kind}.{gvk.group}" for gvk in found)
        raise UserError(f"several API groups have a kind called {text!r}; write one of {names}")
    return found[0]
