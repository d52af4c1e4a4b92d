"""What `plan`, `test` and `rbac` share: their flags, and how content is run."""

import logging
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from watchkeeper.cli._local import open_project, pins_option, with_variables
from watchkeeper.cli._options import FILE, duration, output_option, path_options, shown, together

if TYPE_CHECKING:
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project


authoring_flags = together(
    output_option,
    click.option("--verbose", "-v", is_flag=True, help="Show the operator's log."),
    shown("--watches-file", type=FILE, default="watches.yaml", help="Its folder is the project."),
    shown("--engine", type=click.Choice(["fast", "stock"]), default="fast", help="How Ansible is launched."),
    path_options,
    pins_option,
    click.option("--ansible-args", default="", help="More arguments for ansible-playbook."),
)
step_timeout = shown("--timeout", type=duration, default="60s", help="How long a check may wait.")


def load_project(flags: Mapping[str, Any], *, in_sandbox: bool, **fields: Any) -> "tuple[Settings, Project]":
    """Enter the project's environment, and read its watches file there. `fields` are further settings."""
    project, environment = open_project(flags)

    from watchkeeper.backends.provider import BackendSettings
    from watchkeeper.manager.settings import Settings
    from watchkeeper.support import logs

    level = logging.INFO if flags["verbose"] else logging.CRITICAL
    logs.configure(logs.LogSettings(for_people=True, level=level))
    backends = BackendSettings(
        engine=flags["engine"],
        ansible_args=flags["ansible_args"],
        ansible_log_events="tasks" if flags["verbose"] else "nothing",
        ansible_roles_path=project.roles_path,
        ansible_collections_path=project.collections_path,
        logs_for_people=True,
    )
    settings = Settings(watches_file=project.watches_file, backends=backends, **fields)
    settings = with_variables(settings, environment, in_sandbox=in_sandbox)
    for warning in project.loaded_watches().warnings:
        click.echo(f"Warning: {warning}", err=True)
    return settings, project


@contextmanager
def running_content() -> Iterator[None]:
    """Keep what a handler prints out of the result, and clean up on SIGTERM as on Ctrl-C."""
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)
