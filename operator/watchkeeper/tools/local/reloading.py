"""Reloads saved files while `up local` runs."""

import asyncio
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import structlog
import watchfiles

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.manager.manager import Manager, read_project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

log = structlog.get_logger("local")

_QUIET_MILLISECONDS = 50  # One save in an editor makes several changes, which must come together.
# The default filter already ignores editors' scratch files and bytecode.
_IGNORED = watchfiles.DefaultFilter(
    ignore_entity_patterns=(*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.(retry|log)$")
)


class Reloader:
    def __init__(self, manager: Manager) -> None:
        self.watching = asyncio.Event()
        self._manager = manager
        self._file = manager.settings.watches_file.resolve()

    async def run(self) -> None:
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
            recursive=False,  # A virtual environment in the project has thousands of folders.
            ignore_permission_denied=True,
        )
        asyncio.get_running_loop().call_soon(self.watching.set)  # This runs once awatch has begun to wait.
        async for batch in changes:
            await self._reload({Path(name) for _, name in batch})
            if self._folders() != folders:
                return

    def _folders(self) -> set[Path]:
        roots = {content.folder.resolve() for watch in self._manager.watches for content in watch.contents}
        return {folder for root in roots | {self._file.parent} for folder in _source_folders(root)}

    async def _reload(self, paths: set[Path]) -> None:
        manager = self._manager
        try:
            watches = read_project(manager.settings).watches() if self._file in paths else manager.watches
            before = {watch.gvk: watch for watch in manager.watches}
            edited = [watch for watch in watches if _is_affected(watch, paths)]
            anew = [
                watch
                for watch in watches
                if watch != before.get(watch.gvk)
                or (watch in edited and any(content.backend().loads_files_once for content in watch.contents))
            ]
            if anew or len(watches) != len(before):
                await manager.reload(watches, anew)
        except UserError as error:
            log.error("That edit can't be used, so the operator goes on as it was", error=str(error))
            return
        manager.watches = watches
        for watch in edited:
            if watch not in anew and (controller := manager.controllers.get(watch.gvk)):
                for ref in controller.refs():
                    controller.enqueue(ref, Cause(Reason.RELOADED))
        if kinds := dict.fromkeys(watch.gvk.kind for watch in (*anew, *edited)):
            log.info(f"Reloaded {', '.join(kinds)}")


def _is_affected(watch: Watch, paths: Collection[Path]) -> bool:
    return any(authoring_of(content.backend()).is_affected(content, paths) for content in watch.contents)


def _source_folders(root: Path) -> Iterator[Path]:
    for folder, names, files in os.walk(root):
        names[:] = [name for name in names if not name.startswith(".") and name not in _IGNORED.ignore_dirs]
        if "pyvenv.cfg" in files:
            names.clear()
        else:
            yield Path(folder)
