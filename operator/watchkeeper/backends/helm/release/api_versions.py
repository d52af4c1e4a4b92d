"""Brings a stored manifest to the API versions that the cluster serves. Helm can't upgrade from any other."""

import re

import structlog

from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import GVK, Obj

log = structlog.get_logger("helm")

STOPS_HELM = re.compile(r"current release manifest.*(no matches for kind|removed kubernetes api)", re.S)
_MOVED_TO = {"extensions": ("apps", "networking.k8s.io")}


async def served_as(client: Client, gvk: GVK) -> GVK | None:
    """Return the kind under a version that is served, its own if possible. None if there is none."""
    if await client.discovery.serves(gvk):
        return gvk
    for group in filter(None, (gvk.group, *_MOVED_TO.get(gvk.group, ()))):
        for version in await client.discovery.versions(group):
            if await client.discovery.serves(other := GVK(group, version, gvk.kind)):
                return other
    return None


async def migrate(client: Client, release: Release) -> None:
    """Rewrite the record. Only versions change, and a kind that is gone altogether is left out."""
    kinds = {GVK.of(obj) for obj in release.manifest.objects}
    for gvk in kinds:
        client.discovery.forget(gvk)
    served = {gvk: await served_as(client, gvk) for gvk in kinds}

    def moved(obj: Obj) -> Obj | None:
        gvk = served[GVK.of(obj)]
        return obj | {"apiVersion": gvk.api_version} if gvk else None

    await client.patch(release.secret, release.patch_of_manifest(release.manifest.rewritten(moved)))
    for old, new in served.items():
        if new != old:
            result = f"has {new.api_version} in its place" if new else "leaves it out"
            log.warning(f"The cluster no longer serves {old}, so revision {release.revision} {result}")
