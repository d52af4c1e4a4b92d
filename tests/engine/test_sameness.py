"""The differential suite: each playbook gives the same events, recap, verdict and objects on both engines."""

import difflib
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from engines import write_kubeconfig, write_playbook
from helpers import Kind, write_files

PROJECT = Path(__file__).parent / "project"
# A server's first run is cold, its second teaches it the files, and its third uses all that it has learnt.
FAST_RUNS = 3
_TEXT_EVENTS = {"verbose", "warning", "deprecated", "error", "system_warning"}
_COMPARED = (
    "task",
    "task_action",
    "task_path",
    "role",
    "host",
    "res",
    "ignore_errors",
    "included_file",
    "diff",
)
_RECAP = ("ok", "changed", "failures", "dark", "skipped", "rescued", "ignored", "artifact_data")
_INCIDENTAL = [
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*|\b\d:\d\d:\d\d\.\d+|\w{3}, \d\d \w{3} \d{4} [\d:]{8}",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r'(?<=resourceVersion)\\*"?: ?\\*"\d+|(?<=duration)\\*": \d+',
    r'(?<=ansible_job_id)\\*": \\*"[\w.]+|\bj\d+\.\d+',
    r"[\w/.-]*/watchkeeper-engine-[\w/.-]+",
]
# They name the files and frames of Python, which do differ.
_TRACEBACKS = {"exception", "module_stderr", "frame"}


def comparable(value, *incidental):
    def without_tracebacks(pairs):
        return {key: "" if key in _TRACEBACKS else item for key, item in pairs}

    value = json.loads(json.dumps(value), object_pairs_hook=without_tracebacks)
    text = json.dumps(value, sort_keys=True, indent=1)
    for pattern in (*map(re.escape, incidental), *_INCIDENTAL):
        text = re.sub(pattern, "?", text)
    return text


def story(played, *incidental):
    steps = [
        {
            "event": event["event"],
            "stdout": "" if "Traceback" in event["stdout"] else event["stdout"],
            "fields": sorted(event["event_data"]),
            **{key: event["event_data"].get(key) for key in (*_COMPARED, *_RECAP)},
        }
        for event in played.events
        if event["event"] not in _TEXT_EVENTS
    ]
    return [comparable(step, *incidental) for step in steps] + [f"exit code {played.code}"]


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=False):
        assert ours == theirs, "\n".join(difflib.unified_diff(theirs.splitlines(), ours.splitlines(), n=1))
    assert len(actual) == len(expected)


def assert_paths_as_named(played):
    paths = [(result["task"], result["engine_path"]) for result in played.results]
    assert paths == [(task, "slow" if task.startswith("slow:") else "fast") for task, _ in paths]


@pytest.mark.parametrize("check", [[], pytest.param(["--check", "--diff"], marks=pytest.mark.slow)])
def test_the_task_language(fast, stock, check):
    options = {"args": ["--vault-password-file", str(PROJECT / "vault-password"), *check], "verbosity": 2}
    expected = stock.play(PROJECT / "language.yml", **options)
    assert expected.results[-1]["res"]["msg"] == "the verdict"
    for _ in range(FAST_RUNS):
        played = fast.play(PROJECT / "language.yml", **options)
        assert_same(story(played), story(expected))
        assert_paths_as_named(played)


def test_the_template_lookup_is_as_lenient_as_in_2_18(either, tmp_path):
    nothing = "{% for each in [] %}\n{{ each }}\n{% endfor %}"
    sources = {"ended.j2": f"{nothing}\n", "unended.j2": nothing, "full.j2": "<< word >>\n"}
    sources["quoted.j2"] = '#jinja2: trim_blocks: "", lstrip_blocks: "false"\n  {% if true %}\na{% endif %}'
    write_files(tmp_path, {f"templates/{name}": source.encode() for name, source in sources.items()})
    options = "template_vars={'word': 'hi'}, variable_start_string='<<', variable_end_string='>>'"
    messages = [
        "{{ query('template', 'ended.j2', 'unended.j2', 'quoted.j2') }}",
        "[{{ lookup('template', 'ended.j2') | indent(4) | trim }}].",
        f"{{{{ lookup('template', 'full.j2', {options}) }}}}",
    ]
    playbook = write_playbook(tmp_path, *({"debug": {"msg": message}} for message in messages))
    assert either.play(playbook).messages == [["\n", "", "\na"], "[].", "hi\n"]


@pytest.fixture
def url():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"page")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_modules_and_a_roles_own_plugins(fast, stock, tmp_path_factory, url):
    def play(engine):
        scratch = str(tmp_path_factory.mktemp("scratch"))
        Path(scratch, "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        Path(scratch, "python").chmod(0o700)
        variables = {"scratch": scratch, "url": url}
        played = engine.play(
            PROJECT / "modules.yml", extravars=variables, env={"GREETING": "hi"}, verbosity=2
        )
        return played, story(played, scratch)

    played, expected = play(stock)
    assert (played.results[-1]["task"], played.code) == ("slow: unreachable", 4), played.results[-1]
    for _ in range(2):
        played, actual = play(fast)
        assert_same(actual, expected)
        assert_paths_as_named(played)


@pytest.fixture(scope="module")
def widget(sandbox):
    kind = Kind()
    sandbox.install_crds([kind.crd()])
    return kind


@pytest.mark.parametrize(
    "playbook", ["cluster.yml", pytest.param("rare-modules.yml", marks=pytest.mark.slow)]
)
def test_kubernetes_modules(fast, stock, sandbox, cluster, widget, tmp_path, playbook):
    env = write_kubeconfig(tmp_path / "admin", sandbox)
    write_kubeconfig(tmp_path / "guest", sandbox, "guest")

    def play(engine):
        home = cluster.new_namespace()
        home.apply(widget.new())  # Two updates would be listed in an order that depends on the clock.
        variables = {"home": home.namespace, "guest": str(tmp_path / "guest")}
        variables |= {"server": sandbox.url, "widgets": widget.api_version}
        played = engine.play(PROJECT / playbook, extravars=variables, env=env, verbosity=2)
        assert played.code == 0, played.events[-2]["stdout"]
        objects = [obj for kind in ("ConfigMap", "Secret", "Service", widget.gvk) for obj in home.list(kind)]
        made = [obj for obj in objects if obj["metadata"]["name"] != "kube-root-ca.crt"]
        made += [deployment["spec"] for deployment in home.list("Deployment")]
        assert len(made) > 2
        return played, story(played, home.namespace), comparable(made, home.namespace)

    _, expected, expected_objects = play(stock)
    for _ in range(FAST_RUNS):
        played, actual, objects = play(fast)
        assert_same(actual, expected)
        assert objects == expected_objects
        assert_paths_as_named(played)


@pytest.mark.parametrize("broken", ["- debug: {msg: [}\n", "- no_such_module: {}\n"])
def test_a_playbook_that_does_not_load(fast, stock, tmp_path, broken):
    playbook = write_playbook(write_files(tmp_path, {"broken.yml": broken}), {"import_tasks": "broken.yml"})
    expected, played = stock.play(playbook), fast.play(playbook)
    assert "broken.yml" in played.output
    assert (played.code, played.output.split()) == (expected.code, expected.output.split())


def test_a_plugin_that_ends_its_process(fast, stock, tmp_path):
    plugin = "class FilterModule:\n    def filters(self): return {'leave': __import__('sys').exit}"
    write_files(tmp_path, {"filter_plugins/leave.py": plugin})
    playbook = write_playbook(tmp_path, {"debug": {"msg": "{{ code | leave }}"}})
    expected, played = (engine.play(playbook, extravars={"code": 3}) for engine in (stock, fast))
    assert_same(story(played), story(expected))
    assert played.output == expected.output
