"""What a project gets with its first handler."""

import json
import shutil
import subprocess
import sys

import pytest

from helpers import write_files
from scaffolding import new, operator
from watchkeeper.project.project import Project
from watchkeeper.tools.shipping.images import BASE_IMAGE

ADD_HANDLER = "create api --group=jobs --version=v1 --type=python --kind="


def test_the_first_handler_brings_requirements_that_are_installed_before_the_content(tmp_path):
    project = new(tmp_path)
    assert not (project / "requirements.txt").exists()
    operator(project, ADD_HANDLER + "Queue")
    write_files(project, {"requirements.txt": "httpx\n"})
    assert "does not install" not in operator(project, ADD_HANDLER + "Topic")
    dockerfile = (project / "build/Dockerfile").read_text()
    assert dockerfile.count("RUN pip install") == 1
    assert dockerfile.index("-r ${HOME}/requirements.txt") < dockerfile.index("COPY watches.yaml")
    assert (project / "requirements.txt").read_text() == "httpx\n"
    assert [watch.controller_reference for watch in Project(project).watches()] == [False, True, True]


def test_a_project_starts_from_the_smallest_base_and_moves_to_a_wider_one_with_its_content(tmp_path):
    project = new(tmp_path, backend="python")
    dockerfile = project / "build/Dockerfile"
    assert f"={BASE_IMAGE}-python\n" in dockerfile.read_text()
    dockerfile.write_text(dockerfile.read_text().replace("-python\n", "-python-ubi\n"))

    assert "now starts from" in operator(project, "create api --group=a --version=v1 --kind=Web --type=helm")
    assert "now starts from" not in operator(project, ADD_HANDLER + "Queue")
    assert f"={BASE_IMAGE}-helm-ubi\n" in dockerfile.read_text()
    assert "ansible-galaxy" not in dockerfile.read_text()

    operator(project, "create webhook --group=a --version=v1 --kind=Web --defaulting --type=ansible")
    assert f"={BASE_IMAGE}-ubi\n" in dockerfile.read_text()
    assert "RUN ansible-galaxy collection install -r ${HOME}/requirements.yml" in dockerfile.read_text()
    assert (project / "requirements.yml").exists()


def test_requirements_that_the_image_never_had_are_not_put_into_it(tmp_path):
    project = write_files(new(tmp_path), {"requirements.txt": "molecule\n"})
    assert "does not install requirements.txt" in operator(project, ADD_HANDLER + "Queue")
    assert "pip" not in (project / "build/Dockerfile").read_text()


@pytest.mark.slow
def test_type_checkers_accept_a_new_project_and_catch_a_misspelt_field(tmp_path):
    project = new(tmp_path, backend="python")
    app = "--group=cache --kind=App"
    for line in (
        "api --group=core --version=v1 --kind=Namespace",
        f"api {app} --version=v2",
        f"webhook {app} --version=v1 --defaulting --programmatic-validation --conversion",
    ):
        operator(project, f"create {line}")
    wrong = shutil.copy(project / "controllers/app.py", project / "controllers/wrong.py")
    wrong.write_text(wrong.read_text().replace("spec.image", "spec.imge").replace("status.ready_", "status."))
    write_files(project, {"pyrightconfig.json": b'{"typeCheckingMode": "strict"}'})

    def run(*command):
        command = [sys.executable, "-P", "-m", *command]
        return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout

    by_mypy = [json.loads(line) for line in run("mypy", "--strict", "--output=json", ".").splitlines()]
    # With --outputjson, pyright's launcher doesn't look for a newer version.
    report = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable))
    for errors in (by_mypy, report["generalDiagnostics"]):
        assert {project / error["file"] for error in errors} == {wrong}, errors
        for field in ('"imge"', '"replicas"'):
            assert any(field in error["message"] for error in errors), errors
