"""What `plan`, `test` and `rbac` share: how content is run, and how results are printed."""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from watchkeeper.cli._options import duration, together

if TYPE_CHECKING:
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project


authoring_flags = together(
    click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True),
    click.option("--verbose", "-v", is_flag=True, help="Show the operator's log."),
    click.option(
        "--watches-file",
        type=click.Path(path_type=Path, dir_okay=False),
        default="watches.yaml",
        show_default=True,
        help="Its folder is the project.",
    ),
    click.option(
        "--engine", type=click.Choice(["fast", "stock"]), default="fast", help="How Ansible is launched."
    ),
    click.option("--ansible-roles-path", help="In place of ANSIBLE_ROLES_PATH."),
    click.option("--ansible-collections-path", help="In place of ANSIBLE_COLLECTIONS_PATH."),
    click.option("--ansible-args", default="", help="More arguments for ansible-playbook."),
)
step_timeout = click.option(
    "--timeout", type=duration, default="60s", show_default=True, help="How long a check may wait."
)


def load_project(flags: Mapping[str, Any]) -> "tuple[Settings, Project]":
    from watchkeeper.backends.provider import BackendSettings
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project
    from watchkeeper.support import logs

    logs.configure(
        logs.LogSettings(for_people=True, level=logging.INFO if flags["verbose"] else logging.CRITICAL)
    )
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


def echo(text: str, stream: IO[str] | None = None) -> None:
    click.echo(text, stream, color=False if os.environ.get("NO_COLOR") else None)


def echo_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))
