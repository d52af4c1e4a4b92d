"""Where the installed code is not what a patch was written for, that code runs unpatched."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from engines import Launch, SyncEngine, installed, replaced_in_a_run, show, write_playbook
from watchkeeper.backends.ansible.engine.server.internals.fingerprints import (
    COLLECTION,
    FILE,
    by_package,
)
from watchkeeper.support.errors import UserError

DEBUG = "ansible.utils.display:Display.debug"
CONFIGURATION = f"{COLLECTION}.plugins.module_utils.k8s.client:_create_configuration"
EXECUTOR = "ansible.executor.task_executor:TaskExecutor"


class Upstream:
    """Copies of installed packages, which an engine with `env` uses in their place."""

    def __init__(self, folder):
        self.folder, self.env = folder, {"PYTHONPATH": str(folder), "ANSIBLE_COLLECTIONS_PATH": str(folder)}

    def edit(self, target, change):
        (package,) = by_package([target])
        root = self.folder / package.replace(".", "/")
        if not root.exists():
            shutil.copytree(installed(package), root, ignore=shutil.ignore_patterns("tests", "docs"))
        file = self.folder / f"{target.partition(':')[0].replace('.', '/')}.py"
        function = ast.parse(file.read_text())
        for name in target.partition(":")[2].split("."):
            (function,) = (node for node in function.body if getattr(node, "name", "") == name)
        lines = file.read_text().splitlines(keepends=True)
        change(function, lines)
        file.write_text("".join(lines))

    def add_line(self, target, line):
        def insert(function, lines):
            first = function.body[bool(ast.get_docstring(function))]
            lines.insert(first.lineno - 1, f"{' ' * first.col_offset}{line}\n")

        self.edit(target, insert)

    def add_parameter(self, target):
        def insert(function, lines):
            lines[function.lineno - 1] = lines[function.lineno - 1].replace(")", ", added=None)", 1)

        self.edit(target, insert)


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path / "upstream")


def test_a_speedup_gives_way_as_a_whole_and_the_log_says_so_once(upstream, fast, tmp_path):
    trace = tmp_path / "trace"
    upstream.add_line("ansible.playbook.base:FieldAttributeBase.copy", f"open({str(trace)!r}, 'w').close()")
    upstream.add_line(DEBUG, "pass")
    upstream.add_line("ansible.vars.clean:clean_facts", "# A comment changes nothing.")
    upstream.add_line(CONFIGURATION, "pass")
    with SyncEngine("fast", tmp_path, upstream.env) as altered, capture_logs() as logs:
        replaced = replaced_in_a_run(altered, tmp_path)
        trace.unlink()
        played = altered.play(write_playbook(tmp_path, show("'fine'")))
    assert trace.exists(), "the run did not call the altered code"
    assert (played.messages, played.results[0]["engine_path"]) == (["fine"], "fast")
    assert {name.split(".", 1)[1] for name in replaced_in_a_run(fast, tmp_path).keys() - replaced} == {
        "utils.display.Display.debug",
        "utils.display.Display.verbose",
        "playbook.attribute.Attribute.__set__",
        "playbook.attribute.Attribute.__get__",
        "playbook.attribute.FieldAttribute.__get__",
        "playbook.base.FieldAttributeBase.copy",
        "kubernetes.core.plugins.module_utils.k8s.client._create_configuration",
    }
    (warning,) = (log["event"] for log in logs)
    assert f"the patch debug-messages is off (unknown code in {DEBUG}), so runs are slower" in warning
    assert warning.count(" is off ") == 3


def test_a_patch_that_the_fast_engine_needs_falls_back_to_the_stock_engine(upstream, tmp_path):
    upstream.add_line("ansible.executor.process.worker:WorkerProcess._run", "pass")
    with SyncEngine("fast", tmp_path, upstream.env) as altered, capture_logs() as logs:
        played = altered.play(write_playbook(tmp_path, show("'fine'")))
    assert (played.messages, played.results[0]["engine_path"]) == (["fine"], "slow")
    (warning,) = (log["event"] for log in logs)
    assert "the patch tasks is off" in warning
    assert "using the stock engine" in warning


@pytest.mark.parametrize("engine", ["fast", pytest.param("stock", marks=pytest.mark.slow)])
def test_without_their_hooks_no_run_is_whole_and_no_dry_run_starts(upstream, tmp_path, engine):
    upstream.add_parameter(f"{EXECUTOR}._get_action_handler_with_module_context")
    trace = tmp_path / "trace"
    playbook = write_playbook(tmp_path, {"command": f"touch {trace}"})
    with SyncEngine(engine, tmp_path, upstream.env) as altered:
        with pytest.raises(UserError, match="`operator plan` refuses"):
            altered.play(playbook, dry_run=True)
        assert not trace.exists()
        ended = altered.loop.run(altered.engine.run(Launch(playbook=playbook, folder=tmp_path), id))
    assert trace.exists()
    assert (ended.code, "does not show whether a run is whole" in ended.omission) == (0, True)


def test_a_maintainer_sees_what_differs_and_can_record_it(upstream, tmp_path):
    upstream.add_line(CONFIGURATION, "print('new')")
    release = upstream.folder / COLLECTION.replace(".", "/")
    tool = [sys.executable, Path(__file__).with_name("fingerprints.py")]
    tool += ["--file", shutil.copy(FILE, tmp_path)]

    def run(*arguments):
        ended = subprocess.run([*tool, *arguments], capture_output=True, text=True)
        return ended.returncode, ended.stdout

    code, printed = run("diff", release, "--against", installed(COLLECTION))
    assert (code, printed.splitlines()[0]) == (1, f"kubeconfig: {CONFIGURATION}")
    assert "\n+    print('new')\n" in printed
    assert run("record", release)[0] == 0
    assert run("diff", release) == run("diff", installed(COLLECTION)) == (0, "")
