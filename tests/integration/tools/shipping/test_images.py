"""What `operator build` and `push` ask of a builder. tests/e2e builds for real."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers import REPOSITORY, Kind, write_files, write_project
from watchkeeper.cli.main import main
from watchkeeper.tools.shipping.build_flags import build_arguments, values
from watchkeeper.tools.shipping.images import BASE_IMAGE

BUILDER = f"""#!{sys.executable} -S
import glob, json, os, sys
name, arguments = os.path.basename(sys.argv[0]), sys.argv[1:]
if arguments == ["info"]:
    sys.exit("Cannot connect to the Docker daemon" if name == "docker" else 0)
with open(sys.argv[0] + ".calls", "a+") as calls:
    if "inspect" in arguments:
        calls.seek(0)
        built = [line for line in calls if '"--tag=%s"' % arguments[-1] in line]
        sys.exit(print(built[-1]) if built else 1)
    files = glob.glob("**", root_dir=arguments[-1], recursive=True)
    print(json.dumps({{"arguments": arguments, "context": files}}), file=calls)
"""


@pytest.fixture
def podman(tmp_path, monkeypatch):
    """The calls that Podman got, on a machine where Docker has no daemon."""
    for name in ("docker", "podman"):
        write_files(tmp_path, {f"bin/{name}": BUILDER.encode()}).joinpath("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CONTAINER_TOOL", raising=False)
    dockerfile = f"\ufeffARG BASE_IMAGE={BASE_IMAGE}\r\nFROM ${{BASE_IMAGE}}\r\n".encode()
    monkeypatch.chdir(write_files(tmp_path / "project", {"build/Dockerfile": dockerfile}))
    return lambda: [json.loads(line) for line in (tmp_path / "bin/podman.calls").read_text().splitlines()]


def operator(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def tags(calls):
    return [each[6:] for call in calls for each in call["arguments"] if each.startswith("--tag=")]


def test_the_base_is_built_once_by_the_first_builder_that_works(podman):
    operator("build", "team/demo:1", "--image-build-args", "--target final --label 'a=b c'")
    operator("build", "team/demo:2")
    assert tags(podman()) == [BASE_IMAGE, "team/demo:1", "team/demo:2"]
    base, project, _ = (call["arguments"] for call in podman())
    assert project[-5:-1] == ["--target", "final", "--label", "a=b c"]
    assert "a=b c" in base
    assert not {"--target", "final"} & set(base)


def test_a_base_from_other_sources_is_built_again(podman, monkeypatch):
    operator("build", "demo:1")
    monkeypatch.setattr("watchkeeper.tools.shipping.images._source_digest", lambda: "upgraded")
    operator("build", "demo:2")
    assert tags(podman()) == [BASE_IMAGE, "demo:1", BASE_IMAGE, "demo:2"]


def test_the_base_keeps_to_ansible_core_2_18_where_that_is_installed(podman, monkeypatch):
    for version in ("2.19.3", "2.21.0", "2.18.9"):
        monkeypatch.setattr(
            "watchkeeper.tools.shipping.ansible_release._installed", lambda version=version: version
        )
        operator("build", f"demo:{version}")
    assert tags(podman()) == [BASE_IMAGE, "demo:2.19.3", "demo:2.21.0", BASE_IMAGE, "demo:2.18.9"]
    assert ["--build-arg=ANSIBLE=ansible<12" in call["arguments"] for call in podman()[::3]] == [False, True]


@pytest.mark.parametrize(
    ("base", "version", "is_told"),
    [
        ("quay.io/operator-framework/ansible-operator:v1.37.2", "2.19.3", True),
        ("example.com/openshift4/ose-ansible-rhel9-operator", "2.21.0", True),
        ("quay.io/operator-framework/ansible-operator:v1.37.2", "2.18.9", False),
        (BASE_IMAGE, "2.19.3", False),
    ],
)
def test_a_project_from_ansible_operator_is_told_how_to_keep_2_18(
    tmp_path, monkeypatch, base, version, is_told
):
    monkeypatch.setattr("watchkeeper.tools.shipping.ansible_release._installed", lambda: version)
    files = {"Dockerfile": f"FROM {base}", "noop.py": "def run(resource, client): ..."}
    monkeypatch.chdir(write_project(tmp_path, [Kind().watch(handler="noop:run")], files))
    result = operator("validate", "--strict")
    assert (result.exit_code, "operator migrate" in result.output) == (0, is_told)


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("", {"WATCHKEEPER_VARIANT": "full"}),
        ("-helm", {"WATCHKEEPER_VARIANT": "helm"}),
        ("-python-ubi", {"WATCHKEEPER_VARIANT": "python", "SYSTEM_IMAGE": "redhat/ubi9-minimal"}),
    ],
)
def test_the_variant_that_the_dockerfile_names_is_built(podman, monkeypatch, suffix, expected):
    monkeypatch.setattr("watchkeeper.tools.shipping.ansible_release._installed", lambda: "2.19.3")
    Path("build/Dockerfile").write_text(f"ARG TAG={BASE_IMAGE.split(':')[1]}{suffix}\nFROM watchkeeper:$TAG")
    operator("build", "demo:1")
    assert tags(podman()) == [BASE_IMAGE + suffix, "demo:1"]
    assert build_arguments(podman()[0]["arguments"]) == expected


def test_another_dockerfile_chooses_the_base_and_its_system_can_be_replaced(podman):
    Path("Other").write_text(f"FROM {BASE_IMAGE}-ubi")
    operator("build", "demo:1", "--image-build-args", "-f Other --build-arg SYSTEM_IMAGE=almalinux:9")
    base, project = (call["arguments"] for call in podman())
    assert f"--tag={BASE_IMAGE}-ubi" in base
    assert build_arguments(base)["SYSTEM_IMAGE"] == "almalinux:9"
    assert (values(project, "--file"), "Other" in base) == (["Other"], False)


@pytest.mark.parametrize(
    "flags",
    [
        ["--push", "--output", "type=tar,dest=a.tar", "--manifest", "list", "--image-build-args=--creds a:b"],
        ["--image-build-args", "--push -o type=tar,dest=a.tar --manifest=list --creds a:b"],
    ],
)
def test_only_the_projects_image_is_sent_anywhere(podman, flags):
    operator("build", "demo:1", *flags)
    base, project, push = (call["arguments"] for call in podman())
    assert not [word for word in base if re.search("push|a.tar|list", word)]
    assert values(project, "--output") + values(project, "--manifest") == ["type=tar,dest=a.tar", "list"]
    assert "--push" not in project  # Only Docker has that flag.
    assert push == ["manifest", "push", "--all", "--creds", "a:b", "list", "docker://demo:1"]


def test_a_base_that_is_built_by_name_is_the_users_image(podman):
    operator("build", "--base", f"example.com/{BASE_IMAGE}-helm", "--push")
    base, push = (call["arguments"] for call in podman())
    assert build_arguments(base)["WATCHKEEPER_VARIANT"] == "helm"
    assert push == ["push", f"example.com/{BASE_IMAGE}-helm"]


def test_content_that_a_slim_base_cannot_run_is_refused_with_the_fix(podman, monkeypatch):
    files = {"build/Dockerfile": f"FROM {BASE_IMAGE}-helm-ubi", "roles/db/tasks/main.yml": "[]"}
    write_project(Path.cwd(), [Kind().watch(role="db")], files)
    built = operator("build", "demo:1")
    assert built.exit_code != 0
    assert f"can't run the role db; change it to {BASE_IMAGE}-ubi in" in built.output

    monkeypatch.setenv("WATCHKEEPER_VARIANT", "helm")
    assert re.search(r"watches.yaml:\d.*take -helm out of its name", operator("validate").output)


def test_no_base_is_built_for_a_project_that_names_its_own(podman):
    operator("build", "demo:1", "--image-build-args", "--build-arg BASE_IMAGE=registry.example.com/base:1")
    assert tags(podman()) == ["demo:1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "Demo:1"], "'Demo:1' is not an image name"),
        (["build", "demo", "--image-builder=docker"], "docker does not work (Cannot connect"),
        (["build", "demo", "--image-builder=buildah"], "buildah is not installed"),
        (["build", "demo", "--image-build-args", "--label 'a"], "no closing quotation"),
        (
            ["build", "demo", "--image-build-args=--build-arg=BASE_IMAGE=watchkeeper:0.0.0"],
            f"to {BASE_IMAGE}",
        ),
        (["build", "demo", "--image-build-args=--platform linux/amd64,linux/arm64"], "only one of these"),
        (["push", "demo:1"], "run `operator build demo:1` first"),
    ],
)
def test_bad_input_names_the_cause(podman, arguments, message):
    result = operator(*arguments)
    assert result.exit_code != 0
    assert message in result.output


@pytest.mark.slow
def test_an_installed_package_gives_the_builder_the_same_files_as_a_checkout(podman, tmp_path):
    wheel = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path / "wheel", REPOSITORY]
    subprocess.run(wheel, check=True)
    zipfile.ZipFile(next((tmp_path / "wheel").glob("*.whl"))).extractall(tmp_path / "site")
    env = {"PATH": str(tmp_path / "bin"), "PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-m", "watchkeeper", "build", "--base", "a"], env=env, check=True)
    operator("build", "--base", "b")
    installed, checkout = podman()
    assert sorted(installed["context"]) == sorted(checkout["context"])
    assert {"build/Dockerfile", "build/pypi-pins.txt", "operator/watchkeeper/__init__.py"} <= set(
        installed["context"]
    )
