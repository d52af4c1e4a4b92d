"""What `plan`, `test` and `rbac` share: their flags, and how content is run."""

import logging
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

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
    click.option("--ansible-args", default="", help="More arguments for ansible-playbook."),
)
step_timeout = shown("--timeout", type=duration, default="60s", help="How long a check may wait.")


def load_project(flags: Mapping[str, Any]) -> "tuple[Settings, Project]":
    from watchkeeper.backends.provider import BackendSettings
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project
    from watchkeeper.support import logs

    level = logging.INFO if flags["verbose"] else logging.CRITICAL
    logs.configure(logs.LogSettings(for_people=True, level=level))
    roles, collections = flags["ansible_roles_path"], flags["ansible_collections_path"]
    project = Project.beside(flags["watches_file"], roles_path=roles, collections_path=collections)
    for warning in project.loaded_watches().warnings:
        click.echo(f"Warning: {warning}", err=True)
    backends = BackendSettings(
        engine=flags["engine"],
        ansible_args=flags["ansible_args"],
        ansible_log_events="tasks" if flags["verbose"] else "nothing",
        ansible_roles_path=roles,
        ansible_collections_path=collections,
        logs_for_people=True,
    )
    return Settings(watches_file=flags["watches_file"], backends=backends), project


@contextmanager
def running_content() -> Iterator[None]:
    """Keep what a handler prints out of the result, and clean up on SIGTERM as on Ctrl-C."""
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)
