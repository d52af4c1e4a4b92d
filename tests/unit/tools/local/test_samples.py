"""How `up local` reports a sample whose kind is not served."""

from unittest import mock

from helpers import Kind, write_project
from watchkeeper.kube.errors import UnknownKind
from watchkeeper.project.project import Project
from watchkeeper.tools.local import samples


async def test_a_sample_that_comes_after_the_start_waits_though_no_save_was_seen(tmp_path, monkeypatch):
    kind, log = Kind(), mock.Mock()
    monkeypatch.setattr(samples, "log", log)
    applier = samples.Samples(mock.Mock(apply=mock.AsyncMock(side_effect=UnknownKind(kind.gvk))), "default")
    for name in ("early", "late"):
        write_project(tmp_path, [], {f"deploy/crds/{name}_cr.yaml": kind.new(name)})
        await applier.update(Project(tmp_path))
    [(error, _)], [(warning, _)] = log.error.call_args_list, log.warning.call_args_list
    assert "early" in error[0]
    assert "late waits for its kind" in warning[0]
