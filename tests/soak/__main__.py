import logging
import random
import secrets
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from soak import audit, project
from soak.faults import LEASE_SECONDS, Faults
from soak.users import Users
from watchkeeper.support import logs
from watchkeeper.testing import Cluster, Operator, Sandbox, eventually
from wire import Wire

_MODES = {"leader": ["--leader-elect"], "sharded": ["--sharded"], "no-leases": []}
_SETTLE_SECONDS = 180
_BINDING = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: soak}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: "system:serviceaccounts:default"}]
"""


@click.command()
@click.option("--seconds", default=600, show_default=True, help="The faults go on at least this long.")
@click.option(
    "--seed", type=int, default=lambda: secrets.randbits(20), help="Fixes what is done, not its timing."
)
@click.option(
    "--mode",
    type=click.Choice(list(_MODES)),
    default="leader",
    show_default=True,
    help="no-leases switches a safeguard off, and must fail.",
)
@click.option("--keep-logs", type=click.Path(path_type=Path), help="A folder for the operators' logs.")
def main(seconds, seed, mode, keep_logs):
    """Two replicas serve a role, a chart and a handler while everything around them fails."""
    logs.configure(logs.LogSettings(for_people=True, level=logging.ERROR))
    click.echo(f"Soak: seed {seed}, {mode}, {seconds} s")
    with ExitStack() as stack:
        folder, sandbox = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(Sandbox()),
        )
        cluster, wire = stack.enter_context(Cluster(sandbox.kubeconfig)), stack.enter_context(Wire(sandbox))
        cluster.create(_BINDING)
        faults = Faults(sandbox, cluster, wire, folder / "token", random.Random(seed))
        faults.rotate_token()
        kubeconfig = wire.kubeconfig({"tokenFile": str(folder / "token")})
        timing = [
            f"--leader-elect-lease-duration={LEASE_SECONDS}s",
            f"--leader-elect-renew-deadline={LEASE_SECONDS - 2}s",
        ]
        for _ in range(2):
            env = {"ANSIBLE_GATHERING": "explicit", audit.MARK: secrets.token_hex()}
            flags = [*_MODES[mode], "--leader-election-id=soak", *timing]
            replica = Operator(
                project.write(folder / "project"),
                sandbox,
                namespace="default",
                args=flags,
                env=env,
                kubeconfig=kubeconfig,
            )
            replica.mark = env[audit.MARK]
            faults.replicas.append(stack.enter_context(replica))
        try:
            problems = soak(
                cluster, Users(cluster, random.Random(seed + 1)), faults, audit.Witness(sandbox), seconds
            )
        finally:
            for number, replica in enumerate(faults.replicas if keep_logs else ()):
                keep_logs.mkdir(parents=True, exist_ok=True)
                (keep_logs / f"replica-{number}.log").write_text(replica.logs)
    for problem in problems:
        click.echo(f"FAILED: {problem}")
    click.echo(f"{len(problems)} problems")
    sys.exit(bool(problems))


def soak(cluster, users, faults, witness, seconds):
    def state():
        return list(audit.state_problems(cluster, users, witness))

    for kind in project.KINDS * 2:
        users.create(kind)
    if problems := lasting(state) or interleavings(witness):
        return problems
    users.delete_all()
    problems = lasting(state)
    counts = [audit.footprint(replica) for replica in faults.replicas]
    at_rest = {what: max(count[what] for count in counts) for what in counts[0]}

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        using = pool.submit(lambda: [users.act() for _ in iter(lambda: stop.wait(0.4), True)])
        try:
            deadline = time.monotonic() + seconds
            for _ in faults.kinds:
                strike(faults)
            while time.monotonic() < deadline:
                strike(faults)
        finally:
            stop.set()
        using.result()
    click.echo(f"{users.actions} actions on {len(users.alive) + len(users.deleted)} resources")
    click.echo(f"Faults: {dict(faults.done)}")

    problems += lasting(state)
    users.delete_all()
    problems += lasting(state) + interleavings(witness)
    for replica in faults.replicas:
        problems += lasting(lambda: audit.leaks(replica, at_rest), 60)  # noqa: B023
        problems += audit.crashes(replica)
    for replica in faults.replicas:
        problems += [f"exit status {status}"] if (status := replica.stop()) else []
        problems += lasting(lambda: list(audit.remains(replica)), 10)  # noqa: B023
    return problems


def strike(faults):
    faults.strike()
    time.sleep(2)  # Some work gets done between faults.


def interleavings(witness):
    return [f"the writes of two runs to {name} interleaved" for name in sorted(witness.interleaved)]


def lasting(find_problems, seconds=_SETTLE_SECONDS):
    """Return the problems that are still there at the deadline."""
    with suppress(AssertionError):
        eventually(lambda: not find_problems(), seconds)
        return []
    return find_problems()


main()
