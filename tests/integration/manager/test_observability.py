"""Protected metrics, and traces."""

import http.client
import http.server
import json
import re
import ssl
import threading
from contextlib import closing

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from helpers import REPOSITORY, Kind, write_project
from scripted_operator import scripted_project
from watchkeeper.testing import eventually

WIDGET = Kind()


def test_secure_metrics_need_a_token_that_rbac_allows(start_operator, sandbox, cluster, tmp_path):
    flags = ["--metrics-secure", "--metrics-require-rbac=true"]
    operator = start_operator(scripted_project(tmp_path, {WIDGET: {}}), args=flags)

    def scrape(token):
        unchecked = ssl._create_unverified_context()
        with closing(
            http.client.HTTPSConnection("127.0.0.1", operator.metrics_port, context=unchecked)
        ) as connection:
            connection.request(
                "GET", "/metrics", headers={"Authorization": f"Bearer {token}"} if token else {}
            )
            response = connection.getresponse()
            return response.status, response.read().decode()

    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    cluster.create(
        head | {"kind": "ClusterRole", "rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]}
    )
    subject = {"kind": "ServiceAccount", "name": "scraper", "namespace": cluster.namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster.namespace}
    cluster.create(head | {"kind": "ClusterRoleBinding", "subjects": [subject], "roleRef": role})

    assert scrape(None)[0] == scrape("forged")[0] == 401
    status, text = scrape(sandbox.service_account_token(cluster.namespace, "stranger"))
    assert (status, "lacks {nonResourceURLs: [/metrics], verbs: [get]}" in text) == (403, True)
    status, text = scrape(sandbox.service_account_token(cluster.namespace, "scraper"))
    assert (status, "controller_runtime_max_concurrent_reconciles" in text) == (200, True)


def test_a_run_is_traced_with_its_tasks_and_calls(start_operator, cluster, tmp_path):
    spans = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            batch = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(
                span for each in batch.resource_spans for scope in each.scope_spans for span in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    task = {"name": "Look around", "kubernetes.core.k8s_info": {"kind": "ConfigMap", "namespace": "default"}}
    project = write_project(
        tmp_path, [WIDGET.watch(role="look")], {"roles/look/tasks/main.yml": [task]}, [WIDGET]
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }
        start_operator(project, env=env | {"ANSIBLE_GATHERING": "explicit"})
        cluster.wait_ready(cluster.create(WIDGET.new()))
        root = eventually(lambda: next(span for span in spans if span.name == "reconcile Widget"))
        server.shutdown()
    [step] = [span for span in spans if "Look around" in span.name]
    [call] = [span for span in spans if span.name == "list configmaps"]
    assert step.parent_span_id == call.parent_span_id == root.span_id
    assert (
        root.start_time_unix_nano
        < step.start_time_unix_nano
        < call.end_time_unix_nano
        < root.end_time_unix_nano
    )


def test_the_dashboard_and_the_alerts_name_only_metrics_that_are_served(start_operator, cluster, tmp_path):
    hook = {"type": "validating", "role": "idle", "objectSelector": {"matchLabels": {"never": "used"}}}
    files = {"roles/idle/tasks/main.yml": [{"debug": {}}]}
    project = write_project(
        tmp_path, [WIDGET.watch(role="idle", webhooks=[hook], rollout={})], files, [WIDGET]
    )
    flags = ["--sharded", "--leader-election-id=a", f"--leader-election-namespace={cluster.namespace}"]
    operator = start_operator(project, command=("up", "local"), args=flags)
    cluster.wait_ready(cluster.create(WIDGET.new()))
    served = set(re.findall(r"^# TYPE (\w+)", operator.metrics_text(), re.MULTILINE))
    operator.stop()

    folder = REPOSITORY / "deploy" / "monitoring"
    panels = json.loads((folder / "dashboard.json").read_text())["panels"]
    [group] = yaml.safe_load((folder / "alerts.yaml").read_text())["groups"]
    queries = " ".join(each["expr"] for each in (*group["rules"], *(panel["targets"][0] for panel in panels)))
    named = set(re.findall(r"\b([a-z]+(?:_[a-z]+)+?)(?:_bucket|_sum)?\b(?!\()", queries))
    assert len(named) > 12 and named <= served
