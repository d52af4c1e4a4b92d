"""Flags, variables and the container's limits."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.declaration import Role
from watchkeeper.backends.helm.declaration import Chart
from watchkeeper.cli import _runtime_settings, run
from watchkeeper.cli.main import main
from watchkeeper.kube.objects import GVK
from watchkeeper.manager.capacity import MIB, Capacity
from watchkeeper.manager.health import STUCK_SECONDS, stuck_watch
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.durations import format_duration, parse_duration

GVK_ = GVK("my-cache.example.com", "v1", "Memcached")
ROLE, CHART = Watch(GVK_, Role(Path())), Watch(GVK_, Chart(Path()))


def settings(*args, program=None, local=False):
    return _runtime_settings.settings(
        run.command.make_context("run", list(args)).params, program, local=local
    )


@pytest.mark.parametrize(
    ("program", "ports", "periods"),
    [
        (None, (6789, 8443), (36_000, 60)),
        ("ansible-operator", (6789, 8443), (36_000, 36_000)),
        ("helm-operator", (8081, 8080), (60, 60)),
    ],
)
def test_each_program_has_its_upstreams_defaults(program, ports, periods):
    found = settings(program=program)
    assert (found.health_address, found.metrics_address) == (("", ports[0]), ("", ports[1]))
    assert (found.period_for(ROLE), found.period_for(CHART)) == periods


def test_the_arguments_of_upstreams_manifests_are_taken():
    found = settings(
        *["--metrics-require-rbac", "--metrics-secure", "--metrics-bind-address=:8443", "--leader-elect"],
        *["--leader-election-id=x", "--health-probe-bind-address", "[::1]:6789", "--inject-owner-ref=false"],
        *[
            "--zap-log-level",
            "2",
            "--zap-sample",
            "--enable-http2=false",
            "--leader-elect-resource-lock=leases",
        ],
        *["--ansible-log-events=Everything", "--reconcile-period=0", "--ansible-args='--tags a'"],
    )
    assert (found.election.lease_name, found.health_address, found.inject_owner_ref) == (
        "x",
        ("::1", 6789),
        False,
    )
    assert (found.backends.ansible_log_events, found.period_for(ROLE)) == ("everything", 0)


def test_a_persons_servers_are_on_loopback():
    found = settings("--metrics-addr=:9000", local=True)
    assert (found.health_address, found.metrics_address) == (("127.0.0.1", 0), ("127.0.0.1", 9000))
    assert (found.webhooks.host, settings().webhooks.host) == ("127.0.0.1", "")
    assert settings("--metrics-bind-address=0").metrics_address is None


def test_a_variable_beats_the_flag_if_it_is_a_positive_number(monkeypatch):
    found = settings("--max-workers=3")
    for name, value, expected in (
        ("WORKER", "5", 5),
        ("MAX_CONCURRENT_RECONCILES", "0", 5),
        ("MAX_CONCURRENT_RECONCILES", "7", 7),
    ):
        monkeypatch.setenv(f"{name}_MEMCACHED_MY-CACHE_EXAMPLE_COM", value)
        assert found.concurrency_for(ROLE) == expected


@pytest.mark.parametrize(
    ("args", "fix"),
    [
        ("--reconcile-period=5", "such as 30s"),
        ("--metrics-bind-address=8080", "give :PORT"),
        ("--metrics-addr=:1 --metrics-bind-address=:2", "give only one"),
        ("--metrics-require-rbac", "add --metrics-secure"),
        ("--leader-elect", "give --leader-election-id"),
        (
            "--sharded --leader-election-id=a --leader-elect-renew-deadline=20s",
            "below --leader-elect-lease-duration",
        ),
        ("--namespace=a;b", "separated by commas"),
        ("--zap-log-level=loud", "use debug"),
        ("--watches-file=nowhere.yaml", "nowhere.yaml"),
        (f"--watches-file={REPOSITORY}/watches.yaml", "no kubeconfig at"),
    ],
)
def test_a_bad_start_names_the_fix(args, fix):
    done = CliRunner().invoke(main, ["run", *args.split()], catch_exceptions=False)
    assert done.exit_code and fix in done.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": str(330 * MIB)},
        {
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": str(330 * MIB),
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_the_containers_limits_set_the_caps(tmp_path, files):
    capacity = Capacity.detect(write_files(tmp_path, files))
    assert (capacity.cpus, capacity.runs_in_all([ROLE], 2), capacity.shortage([ROLE])) == (1, 2, None)
    assert (
        Capacity.detect(write_files(tmp_path / "free", {"cpu.max": "max 100000", "memory.max": "max"})).memory
        is None
    )


def test_upstreams_limit_for_helm_is_too_low_for_one_run():
    assert "128 MiB is too low for one run; raise it to 170 MiB" in Capacity(1, 128 * MIB).shortage([CHART])
    assert Capacity(1, 128 * MIB).runs_in_all([CHART], 2) == 1


def test_only_a_watch_that_has_stopped_trying_fails_liveness():
    watcher = SimpleNamespace(gvk=GVK_, active_at=0.0)
    assert stuck_watch([watcher], now=STUCK_SECONDS - 1) is None
    assert "Memcached" in stuck_watch([watcher], now=STUCK_SECONDS + 1)


@pytest.mark.parametrize("text", ["0s", "250ms", "1.5s", "1m30s", "10h", "1h5s"])
def test_durations_round_trip(text):
    assert format_duration(parse_duration(text)) == text


def test_the_source_root_cannot_shadow_pythons_operator_module():
    assert not (REPOSITORY / "operator" / "__init__.py").exists()
