"""What the commands share that run content on this machine as its pod would."""

import functools
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from watchkeeper.cli._options import shown
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project
    from watchkeeper.tools.environment.entering import PodEnvironment

pins_option = shown(
    "--pins",
    type=click.Choice(["auto", "require", "ignore"]),
    default="auto",
    envvar="WATCHKEEPER_PINS",
    help="If the project's packages and collections can't be installed, `auto` warns and `require` stops.",
)
sample_option = click.option(
    "--sample",
    "sample_files",
    multiple=True,
    type=click.Path(path_type=Path, dir_okay=False, exists=True),
    help="A file of samples, in place of the project's. It may be repeated.",
)


def open_project(flags: Mapping[str, Any]) -> "tuple[Project, PodEnvironment]":
    """Find the project and its watches file. With `--pins`, the command may start again from here."""
    from watchkeeper.project.layout import WATCHES
    from watchkeeper.project.project import Project
    from watchkeeper.tools.environment.entering import PodEnvironment

    roles, collections = flags["ansible_roles_path"] or None, flags["ansible_collections_path"] or None
    project = Project.beside(flags["watches_file"], roles_path=roles, collections_path=collections)
    project.chosen_samples = [os.path.relpath(path, project.root) for path in flags.get("sample_files", ())]
    environment = PodEnvironment(project)
    context = click.get_current_context()
    context.call_on_close(functools.partial(_restore, dict(os.environ)))
    source = context.get_parameter_source("watches_file")
    if flags["watches_file"] == Path(WATCHES) and source is not click.core.ParameterSource.COMMANDLINE:
        project.watches_file = environment.watches_file()
    environment.use_pins(flags.get("pins", "ignore"))
    return project, environment


def with_variables(settings: "Settings", environment: "PodEnvironment", *, in_sandbox: bool) -> "Settings":
    """Give this process the pod's variables, as if the pod were in the command's namespace."""

    def namespace() -> str:
        if settings.namespaces:
            return settings.namespaces[0]
        with suppress(UserError):  # Whatever needs the cluster will report that.
            return "default" if in_sandbox else settings.credentials.load().namespace
        return "default"

    following = environment.use_variables(namespace, in_sandbox=in_sandbox)
    for warning in environment.warnings:
        click.echo(f"Warning: {warning}", err=True)
    return replace(settings, backends=replace(settings.backends, namespace_variables=following))


def _restore(environ: Mapping[str, str]) -> None:
    """One process may run several commands, each for another project."""
    for name in os.environ.keys() - environ.keys():
        del os.environ[name]
    os.environ.update(environ)
