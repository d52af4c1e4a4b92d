import re
import runpy
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import REPOSITORY
from watchkeeper import __version__
from watchkeeper.project.backend import FULL_IMAGE, backend_named, backends
from watchkeeper.tools.shipping.base_images import BaseImage
from watchkeeper.tools.shipping.images import base_image

BUILD = REPOSITORY / "build"
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
LEFT_OUT = runpy.run_path(str(BUILD / "dependencies.py"))["LEFT_OUT"]


def pins(name):
    lines = [line for line in (BUILD / name).read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    return dict(line.split("==") for line in lines)


@pytest.mark.parametrize(
    ("used", "suffix"),
    [("python", "-python"), ("helm", "-helm"), ("python helm", "-helm"), ("helm ansible", ""), ("", "")],
)
def test_backends_get_the_smallest_base_that_runs_them(used, suffix):
    chosen = [backend_named(name) for name in used.split()]
    assert base_image(chosen) == f"watchkeeper:{__version__}{suffix}"
    assert base_image(chosen, ubi=True) == f"watchkeeper:{__version__}{suffix}-ubi"


@pytest.mark.parametrize(
    ("name", "added", "widened"),
    [
        ("watchkeeper:1.0-python", "helm", "watchkeeper:1.0-helm"),
        ("watchkeeper:1.0-helm", "python", "watchkeeper:1.0-helm"),
        ("example.com:5000/watchkeeper:1-rc1-helm-ubi", "ansible", "example.com:5000/watchkeeper:1-rc1-ubi"),
        ("watchkeeper:1.0", "python", "watchkeeper:1.0"),
    ],
)
def test_a_wider_base_keeps_the_rest_of_its_name(name, added, widened):
    assert str(BaseImage.parse(name).widened(backend_named(added))) == widened


@pytest.mark.parametrize("name", ["my-watchkeeper:1-helm", "watchkeeper", "watchkeeper/other:1"])
def test_anothers_image_is_not_taken_for_a_base(name):
    assert BaseImage.parse(name) is None


def test_the_build_knows_each_variant_that_a_backend_names():
    assert set(LEFT_OUT) == {FULL_IMAGE, *(name for each in backends().values() for name in each.slim_images)}


def test_the_pins_meet_pyproject_toml():
    pinned = pins("pypi-pins.txt")
    for text in [*PROJECT["project"]["dependencies"], *PROJECT["build-system"]["requires"]]:
        name = canonicalize_name((requirement := Requirement(text)).name)
        if name not in LEFT_OUT[FULL_IMAGE]:
            assert name in pinned and pinned[name] in requirement.specifier, f"run `make pins` for {text}"


def test_the_pinned_helm_is_the_one_that_the_dockerfile_asks_for():
    [major] = re.findall(r'HELM_VERSION="(\d+)', (BUILD / "Dockerfile").read_text())
    assert pins("conda-pins.txt")["kubernetes-helm"].startswith(f"{major}.")


def test_a_wheel_carries_every_file_of_the_build():
    carried = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["extra-metadata"]
    assert {f"build/{path.name}" for path in BUILD.iterdir() if path.is_file()} <= set(carried)
