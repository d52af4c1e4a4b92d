import logging
import random
import secrets
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from soak import audit, project
from soak.case import World
from soak.faults import Faults
from soak.findings import Deadlines, Findings, Stopped
from soak.garbage import Garbage
from soak.oracle import NEIGHBOUR, PEOPLE, Oracle
from soak.replicas import Replica, audited_sandbox
from soak.rounds import Soak
from tcp_relay import TcpRelay
from watchkeeper.support import logs
from watchkeeper.testing import Cluster

_MODES = {
    "leader": ["--leader-elect"],
    "sharded": ["--sharded"],
    "no-leases": [],
    "no-deletion-check": ["--leader-elect"],
}
_PROOFS = {"no-leases": "interleaved", "no-deletion-check": "not due"}
_LONG_SECONDS = 60


@click.command()
@click.option("--seconds", default=600, show_default=True, help="Rounds of faults go on at least this long.")
@click.option(
    "--seed", type=int, default=lambda: secrets.randbits(20), help="Fixes what is done, not its timing."
)
@click.option(
    "--mode",
    type=click.Choice(list(_MODES)),
    default="leader",
    show_default=True,
    help="no-leases and no-deletion-check switch a safeguard off, and must fail.",
)
@click.option(
    "--patience",
    default=300,
    show_default=True,
    help="Seconds to wait for each step once faults have stopped.",
)
@click.option("--keep-logs", type=click.Path(path_type=Path), help="A folder for the operators' logs.")
def main(seconds, seed, mode, patience, keep_logs):
    """Two replicas and a neighbour serve roles, charts and handlers while everything around them fails."""
    logs.configure(logs.LogSettings(for_people=True, level=logging.ERROR))
    click.echo(f"Soak: seed {seed}, {mode}, {seconds} s")
    if keep_logs:
        keep_logs.mkdir(parents=True, exist_ok=True)
    findings = Findings(_PROOFS.get(mode))
    # A long soak can afford longer Leases and pauses, which let work get done on a crowded machine.
    pace = 1 if seconds < _LONG_SECONDS else 2
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        oracle = stack.enter_context(Oracle(folder, findings.report))
        sandbox = stack.enter_context(audited_sandbox(oracle))
        people = sandbox.write_kubeconfig({"token": sandbox.tokens[PEOPLE]})
        cluster, relay = stack.enter_context(Cluster(people)), stack.enter_context(TcpRelay(sandbox))
        garbage = stack.enter_context(Garbage(sandbox, random.Random(f"{seed} garbage")))
        deadlines = Deadlines(findings, patience)
        world = World(cluster, people, project.write(folder / "project"), oracle, findings, deadlines)
        sandbox.install_project(world.project)
        cluster.create(project.SURROUNDINGS)
        faults = Faults(world, sandbox, relay, garbage, random.Random(seed), lease_seconds=6 * pace)
        faults.rotate_token()

        def start(name, user, **options):
            options |= {"checks_deletions": mode != "no-deletion-check", "keep_logs": keep_logs}
            replica = Replica(name, world.project, sandbox, kubeconfig=relay.kubeconfig(user), **options)
            return stack.enter_context(replica)

        flags = [*_MODES[mode], "--leader-election-id=soak", *faults.lease_flags]
        for number in range(2):
            faults.replicas.append(
                start(f"replica-{number}", {"tokenFile": str(faults.token_file)}, args=flags)
            )
        token = sandbox.service_account_token("default", NEIGHBOUR)
        neighbour = start(NEIGHBOUR, {"token": token}, watches_file="neighbour.yaml")
        witness = audit.Witness(sandbox, findings.report)
        soak = Soak(world, faults, witness, [*faults.replicas, neighbour], seed, pace)
        try:
            with suppress(Stopped):
                soak.run(seconds)
        except BaseException:
            findings.stop.set()
            raise
    click.echo(f"{soak.users.actions} actions of ordinary use")
    click.echo(f"Scenarios played to their end: {dict(soak.played)}")
    click.echo(f"Faults: {dict(faults.done)}, with {garbage.answers} garbage answers")
    click.echo(f"Deletions judged: {dict(oracle.seen)}")
    click.echo(f"{len(findings.problems)} problems")
    sys.exit(bool(findings.problems))


main()
