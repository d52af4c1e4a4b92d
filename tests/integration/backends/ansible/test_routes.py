"""Where a run's calls go, with an HTTP proxy in the operator's environment and another cluster in reach."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from helpers import Kind, config_map, write_files, write_project
from watchkeeper.support import certificates, programs
from watchkeeper.testing import condition, eventually

HOME = "{{ ansible_operator_meta.namespace }}"


@contextmanager
def recording_server(status, context: ssl.SSLContext | None = None):
    """Yield its address, and the target and Authorization header of each request."""
    seen = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers.get("Authorization")))
            self.send_response(status)
            self.end_headers()

        do_CONNECT = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.fixture(scope="module")
def corporate_proxy():
    with recording_server(403) as found:
        yield found


@pytest.fixture(scope="module")
def play(start_module_operator, tmp_path_factory, corporate_proxy):
    """Run tasks for a new resource, and return its Ready condition."""
    kind, url = Kind(), corporate_proxy[0]
    files = {"roles/r/tasks/main.yml": [{"include_tasks": f"{HOME}.yml"}]}
    project = write_project(tmp_path_factory.mktemp("routes"), [kind.watch(role="r")], files, [kind])
    env = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "http_proxy", "ALL_PROXY", "K8S_AUTH_PROXY"), url)
    env |= dict.fromkeys(("NO_PROXY", "no_proxy", "K8S_AUTH_NO_PROXY"), ".svc")
    start_module_operator(project, env=env | {"ANSIBLE_GATHERING": "explicit"})

    def play(cluster, *tasks):
        write_files(project, {f"roles/r/tasks/{cluster.namespace}.yml": list(tasks)})
        resource = cluster.create(kind.new())
        eventually(
            lambda: condition(cluster.get(resource), "Ready")["status"] in ("True", "False"), timeout=60
        )
        return condition(cluster.get(resource), "Ready")

    return play


def test_calls_reach_our_proxy_and_other_traffic_the_corporate_one(play, cluster, corporate_proxy):
    url, seen = corporate_proxy
    pod = {"containers": [{"name": "c", "image": "none"}]}
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": pod})
    ready = play(
        cluster,
        {"k8s": {"definition": config_map("plain", namespace=HOME)}},
        {
            "k8s": {"definition": config_map("own-environment", namespace=HOME)},
            "environment": {
                "https_proxy": url,
                "no_proxy": "",
                "K8S_AUTH_PROXY": "",
                "K8S_AUTH_NO_PROXY": "",
            },
        },
        {"assert": {"that": "lookup('k8s', kind='Namespace', resource_name='default').kind == 'Namespace'"}},
        {"command": f"{programs.find('kubectl')} create configmap by-kubectl -n {HOME}"},
        {"command": f"{programs.find('helm')} list -n {HOME}"},
        {
            "kubernetes.core.k8s_exec": {"namespace": HOME, "pod": "p", "command": "true"},
            "register": "executed",
            "failed_when": "'does not have a host assigned' not in executed | string",
        },
        {"uri": {"url": "http://localhost:9/page", "status_code": 403}},
    )
    assert ready["status"] == "True", ready["message"]
    for name in ("plain", "own-environment", "by-kubectl"):
        assert cluster.get("ConfigMap", name)["metadata"]["ownerReferences"]
    assert seen == [("http://localhost:9/page", None)]


def test_a_task_for_another_host_goes_there_without_our_token(play, cluster):
    pair = certificates.issue(certificates.create_authority("other"), "other", hosts=["127.0.0.1"])
    with recording_server(401, pair.server_context()) as (url, seen):
        there = {"host": url, "validate_certs": False}
        made = {"definition": config_map("astray", namespace=HOME)}
        helm = {"binary_path": str(programs.find("helm")), "name": "x", "release_namespace": HOME}
        kubectl = f"{programs.find('kubectl')} --server={url} --insecure-skip-tls-verify get --raw /kubectl"
        tasks = [
            {"k8s": made | there},
            {"k8s": made, "environment": {"K8S_AUTH_HOST": url, "K8S_AUTH_VERIFY_SSL": "no"}},
            {"debug": {"msg": f"{{{{ query('k8s', kind='Pod', host='{url}', validate_certs=false) }}}}"}},
            {"kubernetes.core.helm_info": helm | there},
            {"command": kubectl},
        ]
        attempts = [task | {"ignore_errors": True, "register": f"r{n}"} for n, task in enumerate(tasks)]
        all_failed = {"assert": {"that": [f"r{n} is failed" for n in range(len(tasks))]}}
        ready = play(cluster, *attempts, all_failed)

    assert not cluster.find("ConfigMap", "astray")
    assert ready["status"] == "True", ready["message"]
    assert len(seen) >= len(tasks)
    assert {authorization for _, authorization in seen} == {None}


def test_a_call_gets_the_same_answer_over_the_runs_socket_as_over_tls(play, cluster):
    cluster.create(config_map("there", namespace=cluster.namespace) | {"data": {"text": "é"}})
    maps = {"kind": "ConfigMap", "namespace": HOME}
    calls = [
        {"k8s_info": maps | {"field_selectors": ["metadata.name=there"]}},
        {"k8s_info": maps | {"name": "not there"}},
        {"k8s": maps | {"name": "missing", "state": "absent"}},
        {"k8s": {"definition": config_map("Not_Valid", namespace=HOME)}},
        {
            "kubernetes.core.k8s_json_patch": maps
            | {"name": "there", "patch": [{"op": "remove", "path": "/x"}]}
        },
    ]
    sockets = "lookup('pipe', 'ls -l /proc/$PPID/fd | grep -c socket:')"
    tasks = [
        {"set_fact": {"before": f"{{{{ {sockets} }}}}"}},
        calls[0],
        {"assert": {"that": f"{sockets} == before | string", "fail_msg": "the call made a connection"}},
    ]
    for call in calls:
        # A time zone of its own has the module run in a fork, which connects to the proxy.
        tasks += [
            call | {"register": name, "ignore_errors": True, "environment": environment}
            for name, environment in (("direct", {}), ("forked", {"TZ": "EAST-3"}))
        ]
        fields = ("failed", "changed", "msg", "status", "reason", "resources")
        tasks.append(
            {"assert": {"that": [f"direct.get('{each}') == forked.get('{each}')" for each in fields]}}
        )
    ready = play(cluster, *tasks)
    assert ready["status"] == "True", ready["message"]
