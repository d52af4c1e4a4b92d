"""The differential suite: each playbook gives the same events, recap, verdict and objects on both engines."""

import difflib
import functools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from engines import SyncEngine, write_kubeconfig, write_playbook
from helpers import Kind, write_files

PROJECT = Path(__file__).parent / "project"
# A server's first run is cold, its second has it preload the files, and its third uses them.
FAST_RUNS = 3
SEED = int(os.environ.get("SAMENESS_SEED", "1"))  # Of the order of those runs.
USES = yaml.safe_load(Path(__file__).with_name("plugin-uses.yml").read_text())
VAULT = ["--vault-password-file", str(PROJECT / "vault-password")]
GREETING = {"GREETING": "hi"}
LIST_PLUGINS = """
import json
from ansible.plugins import loader

loader.init_plugin_loader()
found = {kind: getattr(loader, f"{kind}_loader").all() for kind in ("lookup", "filter", "test")}
print(json.dumps({kind: [each.ansible_name.split(".")[-1] for each in found[kind]] for kind in found}))
"""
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
# From 2.20, kubernetes.core causes this as it is imported, which on the fast engine is before any run.
_IMPORT_NOTICE = "The `ansible.module_utils.common._collections_compat` module is deprecated."


def without_import_notice(fields):
    if isinstance(stdout := fields.get("stdout"), str):
        fields["stdout"] = re.sub(rf"\[DEPRECATION WARNING\]: {re.escape(_IMPORT_NOTICE)}.*\n", "", stdout)
    if [each["msg"] for each in fields.get("deprecations", ())] == [_IMPORT_NOTICE]:
        del fields["deprecations"]
    return fields


def comparable(value, *incidental):
    def without_tracebacks(pairs):
        return without_import_notice({key: "" if key in _TRACEBACKS else item for key, item in pairs})

    value = json.loads(json.dumps(value), object_pairs_hook=without_tracebacks)
    text = json.dumps(value, sort_keys=True, indent=1)
    for pattern in (*map(re.escape, incidental), *_INCIDENTAL):
        text = re.sub(pattern, "?", text)
    return text


def transcript(played, *incidental):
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


@pytest.fixture(scope="module")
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


@functools.cache
def core_plugins():
    listed = subprocess.run([sys.executable, "-Pc", LIST_PLUGINS], capture_output=True, input=b"", check=True)
    return {kind: set(names) for kind, names in json.loads(listed.stdout).items()}


def spellings(plugins):
    return [(name, f"{prefix}{name}") for name in plugins for prefix in ("", "ansible.builtin.")]


class Scenarios:
    """Each public method plays on an engine, and returns the run and what must be the same of it."""

    def __init__(self, folders, sandbox, cluster, url):
        self._new_folder = lambda: folders.mktemp("scenario")
        self._sandbox, self._cluster, self._url = sandbox, cluster, url
        self._project = shutil.copytree(PROJECT, self._new_folder() / "project")
        self._widget = Kind()
        sandbox.install_crds([self._widget.crd()])

    def language(self, engine, *args):
        played = engine.play(PROJECT / "language.yml", args=[*VAULT, *args], verbosity=2)
        assert played.results[-1]["res"]["msg"] == "the verdict"
        return played, transcript(played)

    def check_mode(self, engine):
        return self.language(engine, "--check", "--diff")

    def modules(self, engine):
        scratch = self._new_folder()
        (scratch / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        (scratch / "python").chmod(0o700)
        variables = {"scratch": str(scratch), "url": self._url}
        played = engine.play(PROJECT / "modules.yml", extravars=variables, env=GREETING, verbosity=2)
        assert (played.results[-1]["task"], played.code) == ("slow: unreachable", 4), played.results[-1]
        return played, transcript(played, str(scratch))

    def kubernetes(self, engine, playbook="cluster.yml"):
        sandbox, widget, folder = self._sandbox, self._widget, self._new_folder()
        env = write_kubeconfig(folder / "admin", sandbox)
        write_kubeconfig(folder / "guest", sandbox, "guest")
        home = self._cluster.new_namespace()
        home.apply(widget.new())  # Two updates would be listed in an order that depends on the clock.
        variables = {"home": home.namespace, "guest": str(folder / "guest")}
        variables |= {"server": sandbox.url, "widgets": widget.api_version}
        played = engine.play(PROJECT / playbook, extravars=variables, env=env, verbosity=2)
        assert played.code == 0, played.events[-2]["stdout"]
        objects = [obj for kind in ("ConfigMap", "Secret", "Service", widget.gvk) for obj in home.list(kind)]
        made = [obj for obj in objects if obj["metadata"]["name"] != "kube-root-ca.crt"]
        made += [deployment["spec"] for deployment in home.list("Deployment")]
        assert len(made) > 2
        return played, [*transcript(played, home.namespace, str(folder)), comparable(made, home.namespace)]

    def rare_modules(self, engine):
        return self.kubernetes(engine, "rare-modules.yml")

    def lookups(self, engine):
        lookups = USES["lookup"]
        loops = [{"debug": {"msg": "{{ item }}"}, f"with_{name}": terms} for name, terms in lookups.items()]
        terms = {name: [each] if isinstance(each, dict) else each for name, each in lookups.items()}
        queries = {
            spelling: f"{{{{ query('{spelling}', *terms['{name}']) }}}}"
            for name, spelling in spellings(lookups)
        }
        return self._plugins(engine, "lookups", *loops, {"debug": {"msg": queries}, "vars": {"terms": terms}})

    def filters_and_tests(self, engine):
        tasks = []
        for kind in ("filter", "test"):
            names = USES[kind].keys() & core_plugins()[kind]
            uses = {
                spelling: f"{{{{ {USES[kind][name].replace('@', spelling)} }}}}"
                for name, spelling in spellings(sorted(names))
            }
            for spelling in [each for each in uses if each.endswith("password_hash")]:
                # It needs passlib or crypt. Without them it must fail alike.
                tasks.append({"debug": {"msg": uses.pop(spelling)}, "ignore_errors": True})
            tasks.append({"debug": {"msg": uses}})
        return self._plugins(engine, "filters", *tasks)

    def _plugins(self, engine, name, *tasks):
        variables = {"word": "word", "path": "/a/b.c", "numbers": [1, 2, 3], "pair": {"a": 1}}
        variables |= {"url": self._url, "result": {"changed": True, "started": 1, "finished": 0}}
        play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": list(tasks)}
        playbook = write_files(self._project, {f"{name}.yml": [play]}) / f"{name}.yml"
        played = engine.play(playbook, args=VAULT, env=GREETING)
        assert played.code == 0, played.events[-2]["stdout"]
        return played, transcript(played)


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["language", "modules", "kubernetes", "lookups", "filters_and_tests"], id="common"),
        pytest.param(["check_mode", "rare_modules", "lookups"], id="rare", marks=pytest.mark.slow),
    ],
)
def test_every_run_on_one_server_is_the_same_as_on_the_stock_engine(
    stock, run_folder, tmp_path_factory, sandbox, cluster, url, names
):
    scenarios = Scenarios(tmp_path_factory, sandbox, cluster, url)
    expected = {name: getattr(scenarios, name)(stock)[1] for name in names}
    order = names * FAST_RUNS
    random.Random(SEED).shuffle(order)
    with SyncEngine("fast", run_folder) as fast:
        for name in order:
            print(f"Playing {name}, with SAMENESS_SEED={SEED}")
            played, actual = getattr(scenarios, name)(fast)
            assert_same(actual, expected[name])
            assert_paths_as_named(played)


@pytest.mark.parametrize("kind", USES)
def test_the_suite_uses_every_plugin_of_ansible_core(kind):
    assert len(core_plugins()[kind]) > 20
    assert core_plugins()[kind] - USES[kind].keys() == set(), "add a use of each to plugin-uses.yml"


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
    assert_same(transcript(played), transcript(expected))
    assert played.output == expected.output
