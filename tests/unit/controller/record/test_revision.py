import dataclasses

import pytest

from helpers import write_files
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.helm.chart.overrides import variables_in
from watchkeeper.controller.record.revision import revision_of
from watchkeeper.kube.objects import CONFIG_MAP, SECRET
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.rollout import Rollout

FILES = {"site/tasks/main.yml": "one", "site/files/page": "two", "other/main.yml": "three"}


def revision(folder, files=None, environ=None, **keys):
    role = write_files(folder, FILES | (files or {})) / "site"
    watch = Watch(CONFIG_MAP, Role(role), blacklist=frozenset({CONFIG_MAP, SECRET}))
    return revision_of(dataclasses.replace(watch, **keys), [role], environ or {}, named={"NAMED"})


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({}, False),
        ({"location": "watches.yaml:9"}, False),
        ({"files": {"other/main.yml": "edited"}}, False),
        ({"files": {"site/__pycache__/a.pyc": "x", "site/.git/HEAD": "x"}}, False),
        ({"environ": {"HOSTNAME": "pod-2"}}, False),
        ({"rollout": Rollout(), "run_on_start": "changed"}, False),
        ({"environ": {"NAMED": "x"}}, True),
        ({"files": {"site/files/page": "edited"}}, True),
        ({"files": {"site/files/empty": ""}}, True),
        ({"files": {"site/tasks/main.yml": "two", "site/files/page": "one"}}, True),
        ({"environ": {"RELATED_IMAGE_DB": "db:2"}}, True),
        ({"vars": {"size": 2**70, 1: None}}, True),
        ({"prune": True}, True),
        ({"blacklist": frozenset({SECRET})}, True),
    ],
)
def test_what_makes_a_new_revision(tmp_path, change, is_new):
    assert (revision(tmp_path / "here") != revision(tmp_path / "there", **change)) is is_new


def test_a_source_may_be_one_file_or_be_missing(tmp_path):
    path = tmp_path / "site.yml"
    watch = Watch(CONFIG_MAP, Playbook(path))
    missing = revision_of(watch, [path], {})
    path.write_text("[]")
    assert missing != revision_of(watch, [path], {}) == revision_of(watch, [path, path], {})


def test_a_charts_overrides_name_the_variables_that_they_read():
    texts = ['{{ env "IMAGE" }}:{{ `TAG` | env }}', 'env "TEXT"', '{{ upper "WORD" }}']
    assert variables_in(texts) == ["IMAGE", "TAG"]
