"""What a handler's own metrics and log lines look like from outside the operator."""

import re

import pytest

from helpers import Kind, write_project
from watchkeeper.testing import eventually

HANDLER = """
import logging
from prometheus_client import Counter, Gauge

RUNS = Counter("widget_runs", "Runs.")
Gauge("ansible_operator_build_info", "One of the operator's names.").set(50)


def reconcile(resource, client):
    RUNS.inc()
    secret = client.get("Secret", "login")
    logging.getLogger("widgets").info("read", extra={"login": secret["data"], "size": 3})
    client.get("ConfigMap", "absent")
"""


@pytest.mark.slow
def test_a_handlers_metrics_fields_and_frames_are_shown(tmp_path, cluster, start_operator):
    kind = Kind()
    watches = [kind.watch(handler="widgets:reconcile")]
    running = start_operator(write_project(tmp_path, watches, {"widgets.py": HANDLER}, [kind]))
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    cluster.create(head | {"stringData": {"password": "open-sesame"}})
    cluster.create({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "a"}})

    trace = eventually(lambda: [each["stacktrace"] for each in running.records if "stacktrace" in each])[0]
    assert re.findall(r'File ".*/(.*)"', trace) == ["widgets.py"], trace
    read = next(each for each in running.records if each["msg"] == "read")
    assert (read["name"], read["size"], read["login"]) == ("a", 3, {"password": "********"})

    assert running.metric("widget_runs_total") >= 1
    # Each of these is a sum, which a second family would raise.
    assert running.metric("ansible_operator_build_info") == running.metric("python_info") == 1
    assert 1e9 < running.metric("process_start_time_seconds") < 3e9
    eventually(lambda: "ansible_operator_build_info is left out" in running.logs)
    assert running.logs.count("is left out") == 1
