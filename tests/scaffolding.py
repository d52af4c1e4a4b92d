"""Running the scaffolding commands, and looking at what they wrote."""

import contextlib
import shlex

from click.testing import CliRunner

from watchkeeper.cli.main import main
from watchkeeper.kube.yaml.documents import read_objects


def invoke(folder, line):
    with contextlib.chdir(folder):
        return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def operator(folder, line):
    """Run `operator LINE` in the folder, and return what it printed."""
    result = invoke(folder, line)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(folder, line):
    """Return the message of a command that must fail and change nothing."""
    before = snapshot(folder)
    result = invoke(folder, line)
    assert result.exit_code != 0, result.output
    assert snapshot(folder) == before
    return result.stderr


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
        if "__pycache__" not in path.parts
    }


def new(parent, options="", *, group="cache.example.com", kind="App", backend="ansible"):
    operator(parent, f"new app-operator --api-version={group}/v1 --kind={kind} --type={backend} {options}")
    return parent / "app-operator"


def init(parent, options=""):
    folder = parent / "app-operator"
    folder.mkdir()
    operator(folder, f"init --domain=example.com {options}")
    return folder


def verbs(path, kind, resource):
    """Return what the file's Role or ClusterRole allows on a resource."""
    rules = [rule for obj in read_objects(path) if obj["kind"] == kind for rule in obj["rules"] or ()]
    return {verb for rule in rules if resource in rule.get("resources", ()) for verb in rule["verbs"]}


def spec_schema(crd_path, version=0):
    [crd] = read_objects(crd_path)
    return crd["spec"]["versions"][version]["schema"]["openAPIV3Schema"]["properties"]["spec"]
