"""The entry points. A command's module is imported only when it is called, so that the CLI starts quickly."""

import importlib
from pathlib import Path
from typing import Any

import click

from watchkeeper import __version__
from watchkeeper.support.errors import UserError


class Commands(click.Group):
    """Each module of this package that does not start with `_` is a command, and defines `command`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = {path.stem for path in Path(__file__).parent.glob("[a-z]*.py")}
        return sorted(modules - {"main"})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"watchkeeper.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="watchkeeper")
def main() -> None:
    """Turn Ansible roles, Helm charts and Python functions into Kubernetes operators."""


def ansible_operator() -> None:
    main(obj="ansible-operator")


def helm_operator() -> None:
    main(obj="helm-operator")
