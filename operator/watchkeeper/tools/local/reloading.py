"""Reloads saved files while `up local` runs."""

import asyncio
import logging
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
import watchfiles

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.kube.errors import KubeError
from watchkeeper.manager.manager import Manager
from watchkeeper.project.layout import SAMPLE_FOLDERS
from watchkeeper.project.pod_rules import PODS_FILE, load_pod_rules
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.sandbox.node.node import SimulatedNode
from watchkeeper.support.errors import UserError
from watchkeeper.tools.local.crds import FOLDERS, Crds
from watchkeeper.tools.local.samples import Samples

log = structlog.get_logger("local")

_QUIET_MILLISECONDS = 50  # One save in an editor makes several changes, which must come together.
_IDLE_MILLISECONDS = 200
_UNUSABLE = "That edit can't be used, so the operator goes on as it was"
# The default filter already ignores editors' scratch files and bytecode.
_IGNORED = watchfiles.DefaultFilter(
    ignore_entity_patterns=(*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.(retry|log)$")
)


class Reloader:
    def __init__(
        self,
        manager: Manager,
        project: Project,
        crds: Crds,
        samples: Samples | None,
        node: SimulatedNode | None,
    ) -> None:
        self.watching = asyncio.Event()
        self._manager = manager
        self._crds = crds
        self._samples = samples
        self._node = node
        self._file = manager.settings.watches_file.resolve()
        self._project, self._root = project, project.root
        listed = (Path(path).parent for path in project.sample_files()) if samples else ()
        self._manifest_folders = {
            (self._root / name).resolve() for name in (*FOLDERS, *SAMPLE_FOLDERS, *listed)
        }
        self._redefined = set[tuple[str, str]]()  # Groups and kinds that have not run with their new CRD.

    async def run(self) -> None:
        logging.getLogger("watchfiles").setLevel(logging.WARNING)  # It would count the changes of each save.
        try:
            while True:
                await self._follow(self._folders())
        except (OSError, RuntimeError) as error:  # The system may limit how many folders are watched.
            log.warning(f"Saved files are not reloaded, so restart after an edit: {error}")
        finally:
            self.watching.set()

    async def _follow(self, folders: set[Path]) -> None:
        """Return when there are other folders to follow."""
        changes = watchfiles.awatch(
            *folders,
            watch_filter=_IGNORED,
            step=_QUIET_MILLISECONDS,
            rust_timeout=_IDLE_MILLISECONDS,
            yield_on_timeout=True,
            recursive=False,  # A virtual environment in the project has thousands of folders.
            ignore_permission_denied=True,
        )
        asyncio.get_running_loop().call_soon(self.watching.set)  # This runs once awatch has begun to wait.
        is_first, is_outdated = True, False
        async for batch in changes:
            paths = {Path(name) for _, name in batch}
            if paths or is_first:
                # A CRD, a sample or a rule may have been saved before its folder was followed.
                await self._reload(paths, manifests=is_first or any(map(self._may_be_manifest, paths)))
                is_first, is_outdated = False, self._folders() != folders
            elif is_outdated:  # Leaving any earlier would lose what was saved during the reload.
                return

    def _folders(self) -> set[Path]:
        roots = {content.folder.resolve() for watch in self._manager.watches for content in watch.contents}
        found = {folder for root in (*roots, self._root.resolve()) for folder in _source_folders(root)}
        # A file that --sample names may lie anywhere, so its folder is followed without those below it.
        return found | set(filter(Path.is_dir, (self._file.parent, *self._manifest_folders)))

    def _may_be_manifest(self, path: Path) -> bool:
        return any(path.parent == folder or folder.is_relative_to(path) for folder in self._manifest_folders)

    async def _reload(self, paths: set[Path], *, manifests: bool) -> None:
        """A new kind needs this order: its CRD, its controller and webhooks, and then its sample."""
        project, reported, is_reloaded = self._project.read_again(), set[str](), False
        if self._node and (manifests or (self._root / PODS_FILE).resolve() in paths):
            with _surviving(reported):
                if (rules := load_pod_rules(self._root)) != self._node.rules:
                    self._node.use(rules)
                    log.info(f"Reloaded {PODS_FILE}")
        if manifests:
            with _surviving(reported):
                self._redefined |= await self._crds.update(project)
        if paths or self._redefined:
            with _surviving(reported):
                is_reloaded = await self._reload_content(project, paths)
        if self._samples and (manifests or (is_reloaded and self._samples.any_refused)):
            with _surviving(reported):
                await self._samples.update(project, paths)

    async def _reload_content(self, project: Project, paths: set[Path]) -> bool:
        """Tell whether any entry was affected."""
        manager = self._manager
        watches = manager.watches
        if self._file in paths:
            watches = project.watches()
            for warning in project.loaded_watches().warnings:
                log.warning(warning)
        before = {watch.gvk: watch for watch in manager.watches}
        edited = [watch for watch in watches if _is_affected(watch, paths)]
        anew = [
            watch
            for watch in watches
            if watch != before.get(watch.gvk)
            # A new CRD's defaults cause no event, so its resources must be listed again.
            or (watch.gvk.group, watch.gvk.kind) in self._redefined
            or (watch in edited and watch.rollout)  # A roster is for one revision.
            or (watch in edited and any(content.backend().loads_files_once for content in watch.contents))
        ]
        self._redefined.clear()
        if anew or len(watches) != len(before):
            await manager.reload(watches, anew)
        manager.watches = watches
        for watch in edited:
            if watch not in anew and (controller := manager.controllers.get(watch.gvk)):
                for ref in controller.refs():
                    controller.enqueue(ref, Cause(Reason.RELOADED))
        if kinds := dict.fromkeys(watch.gvk.kind for watch in (*anew, *edited)):
            log.info(f"Reloaded {', '.join(kinds)}")
        return bool(kinds)


@contextmanager
def _surviving(reported: set[str]) -> Iterator[None]:
    """Report a failure once. CRDs and samples may share a folder, so one broken file can fail both."""
    try:
        yield
    except (UserError, KubeError) as error:
        if str(error) not in reported:
            reported.add(str(error))
            log.error(_UNUSABLE, error=str(error))
    except Exception:  # A file that is half written may have any shape, and the next save must still count.
        log.exception(_UNUSABLE)


def _is_affected(watch: Watch, paths: Collection[Path]) -> bool:
    return any(authoring_of(content.backend()).is_affected(content, paths) for content in watch.contents)


def _source_folders(root: Path) -> Iterator[Path]:
    for folder, names, files in os.walk(root):
        names[:] = [name for name in names if not name.startswith(".") and name not in _IGNORED.ignore_dirs]
        if "pyvenv.cfg" in files:
            names.clear()
        else:
            yield Path(folder)
