"""What importing a project does about its metrics and its requirements."""

import prometheus_client
import pytest

from watchkeeper.backends.python.authoring.commands import check
from watchkeeper.backends.python.importing import forget_project, project_sources
from watchkeeper.support.metrics import SERVED

GOOD = "def reconcile(resource, client): ...\n"
COUNTS = "from prometheus_client import Counter\nCounter('widgets_made', '').inc({})\n"


def served(name):
    return [each.value for family in SERVED.collect() for each in family.samples if each.name == name]


def test_a_module_that_is_imported_again_replaces_its_metrics(project):
    assert not check(project(COUNTS.format(1) + GOOD))
    of_a_library = prometheus_client.Gauge("library_connections", "")
    forget_project()
    failing = project(COUNTS.format(2) + "raise KeyError('half-way')")
    for _ in range(2):
        assert "half-way" in check(failing)[0]
    assert not check(project(COUNTS.format(30) + GOOD))
    assert (served("widgets_made_total"), served("library_connections")) == ([30], [0])
    prometheus_client.REGISTRY.unregister(of_a_library)


def test_a_metric_that_is_defined_twice_is_still_an_error(project):
    assert "widgets.py:7: Duplicate" in check(project(2 * COUNTS.format(1) + GOOD))[0].replace(
        "ValueError: ", ""
    )


@pytest.mark.parametrize(
    ("code", "files", "end"),
    [
        ("import absent", {"requirements.txt": ""}, "`pip install -r requirements.txt` or build the image"),
        ("import absent", {}, "both here and in the Dockerfile"),
        ("import json.absent", {"requirements.txt": ""}, "No module named 'json.absent'"),
    ],
)
def test_a_missing_package_says_how_to_install_it(project, code, files, end):
    assert check(project(code, files=files))[0].endswith(end)


def test_the_requirements_are_part_of_the_revision(project):
    assert not check(project(GOOD, files={"requirements.txt": "httpx"}))
    assert {path.name for path in project_sources()} == {"widgets.py", "requirements.txt"}
