"""Puts this process into a project's environment, before anything reads its watches file."""

import os
import pkgutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from watchkeeper.kube.objects import without
from watchkeeper.project.backend import backends
from watchkeeper.project.layout import WATCHES
from watchkeeper.project.pins import Pins
from watchkeeper.project.pod import Pod
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo
from watchkeeper.tools.environment import packages
from watchkeeper.tools.environment.variables import (
    WATCH_NAMESPACE,
    filled_in,
    for_this_machine,
    has_placeholder,
)

PinMode = Literal["auto", "require", "ignore"]


class PodEnvironment:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.warnings: list[str] = []  # These are about variables.
        try:
            self._pod = project.pod()
        except UserError as error:  # It may be a template, which a Makefile fills in.
            self._pod = Pod(None, {}, {}, project.image())
            self.warnings.append(f"the Deployment's variables are left out: {error}")

    def watches_file(self) -> Path:
        """Return the one that the pod's flags name, if the project has it."""
        named = self._local_path(self._pod.flag("--watches-file") or WATCHES)
        return Path(os.path.relpath(named)) if named and named.is_file() else Path(WATCHES)

    def use_pins(self, mode: PinMode) -> None:
        """Start this command again in the Python with the pinned packages, and install the other pins."""
        pins = Pins((), ())
        if mode != "ignore":
            with _unless_it_fails(mode, "the project's pins cannot be read"):
                pins = self._project.pins()
        if pins.packages and not packages.is_inside():
            with _unless_it_fails(mode, f"the packages of {pins.packages[0].path} cannot be installed"):
                if python := packages.interpreter_for(pins.packages, self._project.root):
                    _start_again(python)
        for installer in (name for each in backends().values() for name in each.installers):
            install: Callable[[Project, Pins], dict[str, str]] = pkgutil.resolve_name(installer)
            with _unless_it_fails(mode, "not everything that the project pins is installed"):
                os.environ.update(install(self._project, pins))

    def use_variables(self, namespace: Callable[[], str], *, in_sandbox: bool) -> tuple[str, ...]:
        """Add those that the user has not set, and return the names of those that hold a namespace.

        The pod's WATCH_NAMESPACE must have no say in what is watched, so the caller settles that first.
        """
        following = [name for name in self._pod.namespace_variables if name not in os.environ]
        variables = without(self._pod.variables(namespace() if following else ""), *os.environ)
        variables = {name: filled_in(value, os.environ) for name, value in variables.items()}
        if variables.get(WATCH_NAMESPACE) and WATCH_NAMESPACE not in following:
            variables[WATCH_NAMESPACE] = namespace()
            following.append(WATCH_NAMESPACE)
        # A sandbox's pods take any text for an image. Real ones would be replaced by pods that can't start.
        unfilled = [] if in_sandbox else [name for name, value in variables.items() if has_placeholder(value)]
        if lacking := [name for name in (*self._pod.unknown_variables, *unfilled) if name not in os.environ]:
            fix = "export those that the content needs"
            self.warnings.append(f"{self._pod.path} gives no value for {', '.join(lacking)}; {fix}")
        os.environ.update(for_this_machine(without(variables, *unfilled), self._local_path))
        return tuple(following)

    def _local_path(self, image_path: str) -> Path | None:
        source = self._pod.source_of(image_path)
        path = (self._project.root / source).absolute()
        return path if source and os.path.exists(path) else None  # noqa: PTH110


@contextmanager
def _unless_it_fails(mode: PinMode, what: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        cause = textwrap.indent(str(error), "  ")
        if mode == "require":
            raise UserError(f"{what}:\n{cause}\nMend that, or leave out --pins=require.") from None
        echo(
            f"Warning: {what}, so runs may differ from the pod's:\n{cause}\n  --pins=require stops here.",
            sys.stderr,
        )


def _start_again(python: Path) -> None:
    path = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    variables = os.environ | {"PATH": path, "VIRTUAL_ENV": str(python.parents[1])}
    os.execve(python, [str(python), *sys.orig_argv[1:]], variables)
