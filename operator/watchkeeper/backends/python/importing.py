"""Imports the functions that watches.yaml names, afresh if the project's code has changed."""

import importlib
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from watchkeeper.backends.python.declaration import Handler
from watchkeeper.support.errors import UserError, correction
from watchkeeper.support.logs.tracebacks import add_authors_code
from watchkeeper.support.metrics import allow_redefinitions

REQUIREMENTS = "requirements.txt"

_PACKAGE = Path(__file__).parents[2]


def import_function(handler: Handler) -> Callable[..., Any]:
    """Raises UserError, which starts with the line in watches.yaml."""
    try:
        module = _project.import_module(handler.module, handler.folder)
    except (Exception, SystemExit) as error:
        raise UserError(f"{handler.location}: cannot import {handler}: {_explain(error, handler)}") from error
    top = sys.modules.get(handler.module.partition(".")[0], module)  # It may be an installed package.
    for place in (handler.folder, *(getattr(top, "__path__", None) or [getattr(top, "__file__", None)])):
        if place:
            add_authors_code(Path(place))
    function: Callable[..., Any] | None = getattr(module, handler.function, None)
    if not callable(function):
        if clash := _clash(handler):
            raise UserError(f"{handler.location}: cannot import {handler}: {clash}")
        functions = [name for name, value in vars(module).items() if callable(value)]
        place = getattr(module, "__file__", None) or handler.module
        fix = correction(handler.function, functions) or "define it, or correct the name"
        raise UserError(f"{handler.location}: {place} has no function {handler.function!r}; {fix}")
    return function


def users_line(stack: traceback.StackSummary, folder: Path) -> str | None:
    """Return the innermost `file:line` that is the project's own."""
    for frame in reversed(stack):
        path = Path(frame.filename)
        if path.is_relative_to(folder) and "site-packages" not in path.parts and _PACKAGE not in path.parents:
            return f"{path.relative_to(folder)}:{frame.lineno}"
    return None


def _file_of(handler: Handler) -> Path:
    return handler.folder / f"{handler.module.replace('.', '/')}.py"


def _clash(handler: Handler) -> str | None:
    path = _file_of(handler)
    if path.exists() and getattr(sys.modules.get(handler.module), "__file__", None) != str(path):
        return f"Python already has a module {handler.module.partition('.')[0]!r}; rename yours"
    return None


def _explain(error: BaseException, handler: Handler) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{handler.module}.".startswith(f"{error.name}."):
        return _clash(handler) or f"there is no {_file_of(handler)}, and no such module is installed"
    line = users_line(traceback.extract_tb(error.__traceback__), handler.folder)
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return f"{f'{line}: ' if line else ''}{type(error).__name__}: {error}{_how_to_install(error, handler)}"


def _how_to_install(error: BaseException, handler: Handler) -> str:
    # A name with a dot is missing from a package that is there.
    if not isinstance(error, ModuleNotFoundError) or not error.name or "." in error.name:
        return ""
    if not (handler.folder / REQUIREMENTS).exists():
        return "; install its package with pip, both here and in the Dockerfile"
    return f"; list its package in {REQUIREMENTS}, and run `pip install -r {REQUIREMENTS}` or build the image"


class _Project:
    """The modules from the project's folder. They are dropped together, as they import each other."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._folder: Path | None = None
        self._since = 0
        self._stamps: dict[Path, tuple[int, int]] = {}

    def import_module(self, name: str, folder: Path) -> ModuleType:
        with self._lock:
            if folder != self._folder or self._has_changed():
                self._reset(folder)
            importlib.invalidate_caches()
            try:
                return importlib.import_module(name)
            except BaseException:
                allow_redefinitions()  # A module that failed half-way runs again at the next import.
                raise
            finally:
                self._stamps = {path: _stamp(path) for path in self._files()} | self._stamps

    def sources(self) -> set[Path]:
        """Return the top-level modules and packages of which something is imported, and the requirements."""
        root = self._folder or Path()
        files = [*self._files(), *root.glob(REQUIREMENTS)]
        return {root / file.relative_to(root).parts[0] for file in files if file.is_relative_to(root)}

    def forget(self) -> None:
        """Make the next import run the project's modules again."""
        with self._lock:
            if self._folder:
                self._reset(self._folder)

    def _has_changed(self) -> bool:
        return any(
            # A module that a function imported while it ran has no stamp.
            _stamp(path) != self._stamps[path] if path in self._stamps else _stamp(path)[0] > self._since
            for path in self._files()
        )

    def _reset(self, folder: Path) -> None:
        for name, module in list(self._modules()):
            del sys.modules[name]
            # Python trusts bytecode if the source has the same size and was written in the same second.
            if folder == self._folder and module.__spec__ and (cached := module.__spec__.cached):
                with suppress(OSError):
                    Path(cached).unlink()
        allow_redefinitions()
        if self._folder and str(self._folder) in sys.path:
            sys.path.remove(str(self._folder))
        sys.path.insert(0, str(folder))
        self._folder, self._since, self._stamps = folder, time.time_ns(), {}

    def _files(self) -> list[Path]:
        return [Path(file) for _, module in self._modules() if (file := vars(module).get("__file__"))]

    def _modules(self) -> Iterator[tuple[str, ModuleType]]:
        """Yield the project's modules, but not those of a virtual environment inside its folder."""
        for name, module in sys.modules.copy().items() if self._folder else ():
            spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
            place = spec and (spec.origin or next(iter(_search_path(spec)), None))
            top = f"{self._folder}/{name.partition('.')[0]}"
            if place and f"{place}/".startswith((f"{top}/", f"{top}.py/")):
                yield name, module


def _search_path(spec: Any) -> list[str]:
    try:
        return list(spec.submodule_search_locations or ())
    except (KeyError, AttributeError):  # A namespace package whose parent is gone.
        return []


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


_project = _Project()
forget_project = _project.forget
project_sources = _project.sources
