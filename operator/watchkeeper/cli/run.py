"""`operator run`."""

from typing import Any

import click

from watchkeeper.cli._runtime_flags import runtime_flags


@click.command("run")
@click.option("--local", is_flag=True, help="The same as `operator up local`.")
@runtime_flags
@click.pass_context
def command(context: click.Context, /, local: bool, **flags: Any) -> None:
    """Run the operator, as its pod does."""
    if local:
        from watchkeeper.cli import up

        context.invoke(up.local, **flags)
        return

    from watchkeeper.support.lean_imports import import_libraries

    import_libraries()

    import asyncio

    from watchkeeper.cli import _runtime_settings
    from watchkeeper.manager.builder import run_operator
    from watchkeeper.manager.manager import read_project
    from watchkeeper.support import logs

    logs.configure(_runtime_settings.log_settings(flags, local=False))
    settings = _runtime_settings.settings(flags, context.obj, local=False)
    asyncio.run(run_operator(settings, read_project(settings).watches()))
