"""The decisions of `operator migrate` that need no project."""

import importlib
import shlex
from types import SimpleNamespace

import pytest
from packaging.specifiers import SpecifierSet

from helpers import write_files
from watchkeeper.cli.migrate import refusal_of
from watchkeeper.controller.metrics import QueueCollector
from watchkeeper.kube.objects import GVK
from watchkeeper.project.project import Project
from watchkeeper.support.metrics import REGISTRY
from watchkeeper.tools.migrate import kinds, metrics, packages, pod
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.report import BY_HAND, KINDS

ROUTE = "Route (a.io/v1)"


@pytest.mark.parametrize(
    ("pin", "holds"),
    [
        *[(pin, True) for pin in ("", ">=1", "==2.18.3", "~=2.19.0", "==2.*", "<2.18.1", ">2.21", "!=2.18")],
        *[(pin, False) for pin in ("==2.15.3", "<2.18", "~=2.9.0", "==2.17.*", ">=2.22", ">=2.9,<2.10")],
    ],
)
def test_a_pin_conflicts_only_if_it_shares_no_version(pin, holds):
    assert packages.can_hold_together(SpecifierSet(pin), SpecifierSet(">=2.18,<2.22")) is holds


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("--leader-elect --zap-log-level info --enable-http2 --metrics-addr=:8080", []),
        ("--ansible-args '--tags fast' --leader-elect", []),
        ("--max-workers=$(WORKERS)", []),
        ("/tini -g -- ansible-operator run --config x --max-workers=x", ["--config", "--max-workers=x"]),
        ("/start.sh --own-flag", []),
        ("--help", ["--help"]),
        ("/usr/local/bin/entrypoint", ["/usr/local/bin/entrypoint"]),
    ],
)
def test_only_flags_that_would_stop_the_operator_are_named(line, refused):
    assert [word for word, _ in pod.refused(shlex.split(line), refusal_of)] == refused


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("kind: Route\n{% if x %}\nmetadata:\n  name: a\n{% endif %}\napiVersion: 'a.io/v1' # Why.", [ROUTE]),
        ("- k8s_info:\r\n    api_version: a.io/v1\r\n    kind: Route\r\n", [ROUTE]),
        ("- k8s_info:\n    kind: Pod\n- k8s_info:\n    api_version: a.io/v1\n    kind: '{{ x }}'", []),
        ("- kind: Pod\n- apiVersion: a.io/v1\n  kind: Route", [ROUTE]),
        ("apiVersion: a.io/v1\n---\nkind: Route\nspec:\n  apiVersion: v1", []),
        ("# apiVersion: a.io/v1\n# kind: Route", []),
    ],
)
def test_a_kind_goes_with_the_version_in_its_own_map(text, found):
    assert [str(gvk) for _, gvk in kinds.named_in(text)] == found


def test_a_removed_version_is_to_be_mended_by_hand_and_a_samples_kind_counts(tmp_path):
    sample = "# A comment.\napiVersion: a.io/v1\nkind: Route\nmetadata: {name: a}"
    write_files(
        tmp_path, {"config/samples/a.yaml": sample, "t.j2": "apiVersion: extensions/v1beta1\nkind: Ingress"}
    )
    project = Project(tmp_path)
    journal = Journal(project.files)
    kinds.check(journal, project, {}, [tmp_path / "t.j2"])
    assert {
        (each.topic, each.path, each.line, each.quote) for each in journal.report(is_saved=False).notes
    } == {
        (KINDS, "config/samples/a.yaml", 3, ROUTE),
        (BY_HAND, "t.j2", 2, "Ingress (extensions/v1beta1), now networking.k8s.io/v1"),
    }


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("expr: rate(controller_runtime_reconcile_time_seconds_bucket[5m]) + workqueue_depth", []),
        ("expr: rest_client_request_latency_seconds_sum > 1", ["rest_client_request_latency_seconds_sum"]),
        ('{"expr": "workqueue_depth{name=\\"nginx-controller\\"}"}', ["nginx-controller"]),
        ('expr: up{controller=~"a|nginx-controller", name="nginx-v1-controller"}', ["nginx-controller"]),
        ("kind: ServiceMonitor\nregex: go_memstats_alloc_bytes|workqueue_.*", ["go_memstats_alloc_bytes"]),
        ("expr: up\nrecord: job:workqueue_mine\n# go_threads", []),
        ("go_threads: 4", []),
        ("- targetPort: 8383", ["8383"]),
    ],
)
def test_metrics_and_labels_that_are_not_served_are_named(text, found):
    watch = SimpleNamespace(gvk=GVK("example.com", "v1", "Nginx"))
    assert [quote for *_, quote in metrics.problems_in(text, [watch])] == found


def test_the_list_of_served_metrics_is_what_the_operator_declares():
    for name in (
        "manager.builder",
        "manager.coordination",
        "webhooks.server",
        "webhooks.tls",
        "webhooks.hooks",
    ):
        importlib.import_module(f"watchkeeper.{name}")
    families = [*REGISTRY.collect(), *QueueCollector(SimpleNamespace(lanes={})).collect()]
    declared = {family.name + "_total" * (family.type == "counter") for family in families}

    assert {name for name in declared if metrics._NAME.fullmatch(name)} == metrics.SERVED
