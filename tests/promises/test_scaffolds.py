"""Projects that the release scaffolded still validate, test and build. tests/e2e builds them with Buildah."""

import functools
import itertools
import json
import os
import re
import shutil
import sys

import pytest

from helpers import write_files
from promises.scaffolds import LAYOUTS, TYPES, scaffold
from promises.shapes import shape
from promises.versions import TODAY, broken

pytestmark = pytest.mark.timeout(600)
every_project = pytest.mark.parametrize(("layout", "type"), list(itertools.product(LAYOUTS, TYPES)))

# A builder that has no images, and notes what it is asked to build.
BUILDER = f"""#!{sys.executable} -S
import json, sys
if "inspect" in sys.argv:
    sys.exit(1)
if sys.argv[1] == "build":
    with open(sys.argv[0] + ".calls", "a") as calls:
        print(json.dumps(sys.argv[2:]), file=calls)
"""


@pytest.fixture(scope="module")
def scaffolded(release, tmp_path_factory):
    return functools.cache(functools.partial(scaffold, release, tmp_path_factory.mktemp("scaffolds")))


@pytest.fixture(scope="module")
def output_of(scaffolded):
    """Return a command's JSON. The command must succeed."""

    @functools.cache
    def output_of(version, layout, type, *command):
        done = version.operator(*command, "--output=json", "--timeout=2m", cwd=scaffolded(layout, type))
        return json.loads(done.stdout)

    return output_of


@every_project
def test_it_validates(scaffolded, layout, type):
    assert (
        "Memo (cache.example.com/v1) is valid"
        in TODAY.operator("validate", "--strict", cwd=scaffolded(layout, type)).stdout
    )


@every_project
def test_its_sample_and_scenario_pass(output_of, layout, type):
    results = output_of(TODAY, layout, type, "test")["results"]

    assert {result["verdict"] for result in results} == {"passed"}
    assert {"runs", "tests/memo.yaml"} <= {result["name"] for result in results}


@every_project
def test_the_builder_gets_the_base_that_it_names_and_then_the_project(scaffolded, tmp_path, layout, type):
    project = scaffolded(layout, type)
    (write_files(tmp_path, {"podman": BUILDER.encode()}) / "podman").chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "CONTAINER_TOOL": "podman"}

    TODAY.operator("build", "example.com/memo:1", cwd=project, env=env)

    base, own = map(json.loads, (tmp_path / "podman.calls").read_text().splitlines())
    dockerfile = project / ("build/Dockerfile" if layout == "new" else "Dockerfile")
    [named] = re.findall(r"^ARG BASE_IMAGE=(.*)", dockerfile.read_text(), re.MULTILINE)
    [given] = (argument.removeprefix("--file=") for argument in own if argument.startswith("--file="))
    assert f"--tag={named}" in base
    assert "--tag=example.com/memo:1" in own
    assert (project / given, project / own[-1]) == (dockerfile, project)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_takes_a_new_kind(scaffolded, tmp_path, layout):
    project = shutil.copytree(scaffolded(layout, "python"), tmp_path / f"{layout}-python")

    TODAY.operator("create", "api", "--group=cache", "--version=v1", "--kind=Note", cwd=project)

    assert TODAY.operator("validate", "--strict", cwd=project).stdout.count("is valid") == 2


def test_its_role_still_allows_all_that_the_operator_needs(output_of):
    report = output_of(TODAY, "new", "python", "rbac", "--check")

    assert (report["proved"], report["missing"]) == (True, {})


@pytest.mark.parametrize("command", [("test",), ("rbac", "--check")], ids=" ".join)
def test_the_json_of_its_checks_keeps_its_shape(release, output_of, command):
    promised, found = (
        shape(command[0], output_of(each, "new", "python", *command)) for each in (release, TODAY)
    )

    assert broken(promised, found) == []
