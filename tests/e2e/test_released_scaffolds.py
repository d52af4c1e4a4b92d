"""Projects that a release scaffolded build on this checkout's base image. This needs the git history."""

import itertools

import pytest

from helpers import write_files
from promises.scaffolds import LAYOUTS, TYPES, scaffold
from promises.versions import RELEASES, export


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return export(request.param, tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize(("layout", "type"), list(itertools.product(LAYOUTS, TYPES)))
def test_it_builds_and_its_content_is_valid_in_the_image(toolbox, release, tmp_path, layout, type):
    image = f"watchkeeper-e2e-released-{layout}-{type}:1"
    toolbox.build(scaffold(release, tmp_path, layout, type), image)

    check = write_files(tmp_path / "check", {"Dockerfile": f"FROM {image}\nRUN operator validate --strict\n"})

    assert "Memo (cache.example.com/v1) is valid" in toolbox.build(check, "watchkeeper-e2e-checked:1")
