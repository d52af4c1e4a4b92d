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

    import asyncio

    import structlog

    from watchkeeper.cli import _runtime_settings
    from watchkeeper.manager.manager import operating, read_watches
    from watchkeeper.support import logs

    logs.configure(_runtime_settings.log_settings(flags, local=False))
    settings = _runtime_settings.settings(flags, context.obj, local=False)
    watches = read_watches(settings)

    async def operate() -> None:
        async with operating(settings, watches) as manager:
            used = manager.runtime.connection.credentials
            context_name = used.context or "in-cluster"
            structlog.get_logger("kube").info("Using a cluster", context=context_name, server=used.route)
            await manager.run_until_signal()

    asyncio.run(operate())
