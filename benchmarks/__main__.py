"""`make bench`."""

import asyncio
import importlib
import logging
import os
import platform
from pathlib import Path

import click

from benchmarks import SUITES, against
from benchmarks.harness import Bench
from watchkeeper.support import logs

_EXISTING = click.Path(exists=True, path_type=Path, resolve_path=True)


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option(
    "--peer", "peers", multiple=True, type=_EXISTING, help="Upstream's ansible-operator or helm-operator."
)
@click.option("--kiali", type=_EXISTING, help="A checkout of Kiali's operator, to time its runs.")
@click.option("--quick", is_flag=True, help="Use few resources: a check of the benchmark, not a result.")
@click.option(
    "--against", "revision", metavar="REV", help="Measure beside this git revision or release instead."
)
@click.option(
    "--rounds", type=click.IntRange(1), default=Bench.rounds, help="How often to take turns with it."
)
def main(
    suites: tuple[str, ...],
    peers: tuple[Path, ...],
    kiali: Path | None,
    quick: bool,
    revision: str | None,
    rounds: int,
) -> None:
    """Measure the operator beside a baseline, and print the ratios."""
    logs.configure(logs.LogSettings(for_people=True, level=logging.ERROR))
    click.echo(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    bench = Bench(peers, kiali, quick, rounds)
    if revision:
        if peers:
            raise click.UsageError("--against has its own baseline; leave out --peer")
        asyncio.run(against.compare(revision, suites, bench))
        return
    for name in suites or SUITES:
        click.secho(f"\n{name}", bold=True)
        asyncio.run(importlib.import_module(f"benchmarks.{name}").run(bench))


main()
