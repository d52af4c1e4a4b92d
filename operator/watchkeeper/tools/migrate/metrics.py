"""Finds the metrics that a project's dashboards, rules and monitors read and the operator does not serve."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from watchkeeper.controller.metrics import controller_name
from watchkeeper.project.watches.model import Watch
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.walking import texts_under

METRICS = "Metrics"

# Those of upstream's that are served. A test compares them with what the operator declares.
SERVED = {
    f"{prefix}_{name}"
    for prefix, names in {
        "controller_runtime": (
            "reconcile_total reconcile_errors_total reconcile_panics_total reconcile_timeouts_total "
            "reconcile_time_seconds terminal_reconcile_errors_total active_workers max_concurrent_reconciles "
            "webhook_requests_total webhook_latency_seconds webhook_requests_in_flight webhook_panics_total "
            "conversion_webhook_panics_total"
        ),
        "workqueue": (
            "depth adds_total retries_total queue_duration_seconds work_duration_seconds "
            "unfinished_work_seconds longest_running_processor_seconds"
        ),
        "rest_client": "requests_total",
        "leader_election": "master_status slowpath_total",
        "certwatcher": "read_certificate_total read_certificate_errors_total",
    }.items()
    for name in names.split()
}

_NAME = re.compile(
    r"(?<![\w:./-])(?:(?:controller_runtime|workqueue|rest_client|certwatcher)_\w+|leader_election_\w+_(?:status|total)"
    r"|go_(?:gc|memstats|sched|goroutines|threads|info)\w*)"
)
_IS_FOR_PROMETHEUS = re.compile(r"""\bexpr["']?\s*:|kind: *["']?(Service|Pod)Monitor""")
_OLD_PORT = re.compile(r"""(?i)port["']?: *["']?(8383|8686)\b""")
_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet", ".libsonnet", ".rules")

_UNSERVED = "The operator does not serve these metrics. Remove them from your queries."
_OF_GO = "The operator is no Go program. If these queries are about it, use `process_*` and `python_*`."
_PORTS = "The metrics ports of operator-sdk 0.x are not served. Use the one of --metrics-bind-address."


def problems_in(text: str, watches: Sequence[Watch]) -> Iterator[tuple[int, str, str]]:
    """Yield a line, the advice and what stands there."""
    is_for_prometheus = _IS_FOR_PROMETHEUS.search(text)
    if not is_for_prometheus and not _OLD_PORT.search(text):
        return
    renamed = {f"{watch.gvk.kind.lower()}-controller": controller_name(watch.gvk) for watch in watches}
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        if port := _OLD_PORT.search(line):
            yield number, _PORTS, port[1]
        for name in _NAME.findall(line) if is_for_prometheus else ():
            # A name that ends in `_` is the start of a pattern.
            if re.sub(r"_(bucket|sum|count)$", "", name) not in SERVED and not name.endswith("_"):
                yield number, _OF_GO if name.startswith("go_") else _UNSERVED, name
        for value in re.findall(r"""\b(?:controller|name) *[=!][=~]? *\\?["']([\w|-]+)""", line):
            for old in (each for each in value.split("|") if each in renamed):
                yield number, f"The label `controller` now has the version. Write {renamed[old]}.", old


def check(journal: Journal, watches: Sequence[Watch], content: Collection[Path]) -> None:
    """The content's own dashboards are about what it deploys, and not about the operator."""
    for file, text in texts_under(journal.files.root, _SUFFIXES, content):
        for line, advice, quote in problems_in(text, watches):
            journal.note(METRICS, journal.path_of(file), line, advice, quote)
