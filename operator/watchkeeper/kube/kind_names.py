"""Finds a kind by a name that a person typed."""

from collections.abc import Iterable

from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import GVK
from watchkeeper.support.errors import UserError

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


async def kinds_named(client: Client, text: str) -> list[GVK]:
    """Return the preferred version in each group. As for kubectl, `deploy` and `deployments.apps` will do."""
    word, _, wanted_group = text.lower().partition(".")
    found: dict[str, GVK] = {}
    for path in ("/api", "/apis"):
        for group in (await client.call("GET", path, accept=_AGGREGATED)).get("items") or ():
            name = group["metadata"].get("name", "")
            for version in group["versions"] if wanted_group in ("", name) else ():
                for resource in version.get("resources") or ():
                    kind = (resource.get("responseKind") or {}).get("kind", "")
                    if word in (kind.lower(), resource["resource"], *(resource.get("shortNames") or ())):
                        found.setdefault(name, GVK(name, version["version"], kind))
    return list(found.values())


async def find_kind(client: Client, text: str, preferred: Iterable[GVK] = ()) -> GVK:
    """Return the one kind that is meant: a preferred one, else a built-in one, else the only one."""
    found = await kinds_named(client, text)
    groups = {(gvk.group, gvk.kind) for gvk in found}
    ours = {gvk.group: gvk for gvk in reversed(list(preferred)) if (gvk.group, gvk.kind) in groups}
    found = list(ours.values()) or [gvk for gvk in found if gvk.is_built_in][:1] or found
    if not found:
        raise UserError(f"the cluster has no kind called {text!r}; check the spelling, or install its CRD")
    if len(found) > 1:
        names = ", ".join(f"{gvk.kind}.{gvk.group}" for gvk in found)
        raise UserError(f"several API groups have a kind called {text!r}; write one of {names}")
    return found[0]
