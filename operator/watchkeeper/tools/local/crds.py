"""Follows the project's CRDs while `up local` runs. Only a sandbox's are ever written."""

import asyncio
from contextlib import suppress

import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError, suppress_status
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref
from watchkeeper.kube.waiting import Poll
from watchkeeper.manager.registrar import keeping_conversion
from watchkeeper.project.layout import CRD_FOLDERS, PREREQUISITE_FOLDER
from watchkeeper.project.project import Project
from watchkeeper.sandbox import Sandbox
from watchkeeper.support.errors import UserError

log = structlog.get_logger("local")

_PUBLISH_SECONDS = 5.0

FOLDERS = (*CRD_FOLDERS, PREREQUISITE_FOLDER)


class Crds:
    """On any other cluster a CRD serves every namespace and user, and a narrower schema loses their data."""

    def __init__(self, client: Client, project: Project, sandbox: Sandbox | None) -> None:
        self._client = client
        self._sandbox = sandbox
        self._known: dict[str, Obj] = {}
        with suppress(UserError):  # Only a sandbox needs them to start, and the reloader reports the fault.
            self._known = self._wanted(project)

    def _wanted(self, project: Project) -> dict[str, Obj]:
        """The project's own CRD wins over one of the same name in tests/crds/."""
        others = [obj for obj in project.prerequisites() if GVK.of(obj) == CRD] if self._sandbox else []
        return {crd["metadata"]["name"]: crd for crd in (*others, *project.crds())}

    async def update(self, project: Project) -> set[tuple[str, str]]:
        """Act on those that changed, and return the group and kind of each that was applied.

        One that the API server refuses is tried again at the next call.
        """
        wanted, applied = self._wanted(project), set()
        for name in sorted(self._known.keys() - wanted.keys()):
            del self._known[name]
            log.info(f"The CRD {name} is no longer in the project; the cluster keeps it and its resources")
        for name, crd in wanted.items():
            if crd == self._known.get(name):
                continue
            if self._sandbox is None:
                log.warning(
                    f"The CRD {name} changed, and is not applied outside a sandbox; "
                    "`operator install` applies it"
                )
            else:
                try:
                    applied.add(await self._apply(self._sandbox, crd))
                except (UserError, KubeError) as error:
                    log.error(
                        f"Cannot apply the CRD {name}, so the operator goes on as it was", error=str(error)
                    )
                    continue
                log.info(f"Applied the CRD {name}")
            self._known[name] = crd
        return applied

    async def _apply(self, sandbox: Sandbox, crd: Obj) -> tuple[str, str]:
        live = await self._client.find(Ref(CRD, "", crd["metadata"]["name"]))
        before = _schemas(live) if live else {}
        published = {gvk: await self._published(gvk) for gvk in before}
        [installed] = await asyncio.to_thread(sandbox.install_crds, [keeping_conversion(crd, live)])
        after, poll = _schemas(installed), Poll(_PUBLISH_SECONDS)
        for gvk in after:
            # An edited CRD stays Established, so only its OpenAPI document shows that it has been loaded.
            while before.get(gvk, after[gvk]) != after[gvk] and await self._published(gvk) == published[gvk]:
                if not await poll.again():
                    break
        for gvk in (*before, *after):
            self._client.discovery.forget(gvk)
        self._client.discovery.forget_documents(kinds_changed=True)
        return installed["spec"]["group"], installed["spec"]["names"]["kind"]

    async def _published(self, gvk: GVK) -> Obj | None:
        with suppress_status(404, 503):
            return await self._client.call("GET", f"/openapi/v3/apis/{gvk.api_version}")
        return None


def _schemas(crd: Obj) -> dict[GVK, Obj]:
    spec = crd["spec"]
    served = (version for version in spec["versions"] if version["served"])
    return {GVK(spec["group"], each["name"], spec["names"]["kind"]): each["schema"] for each in served}
