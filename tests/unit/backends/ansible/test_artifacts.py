import pytest

from watchkeeper.backends.ansible.artifacts import Artifacts, Transcript
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.proxy.masking import Masker

KIND = GVK("example.com", "v1", "Widget")
ONE, TWO = Ref(KIND, "home", "one"), Ref(KIND, "", "two")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


def jobs(workspace):
    return sorted(file.parent.name for file in workspace.rglob("[0-9]*/stdout"))


def printed(text):
    return {"event": "verbose", "stdout": text}


def test_the_budget_drops_the_oldest_runs_of_any_resource(workspace):
    artifacts = Artifacts(workspace, budget=400_000)
    for job, ref in enumerate([ONE, TWO, ONE, TWO, TWO]):
        artifacts.save(ref, str(job), "x" * 100_000, keep=0)
    assert jobs(workspace) == ["2", "3", "4"]

    artifacts.forget(TWO)
    artifacts.save(ONE, "5", "x" * 200_000, keep=0)
    assert jobs(workspace) == ["2", "5"]
    artifacts.forget(ONE)
    assert list((workspace / "ansible-operator/runner").iterdir()) == []


@pytest.mark.parametrize(("keep", "kept"), [(1, ["3"]), (2, ["2", "3"]), (0, ["1", "2", "3"])])
def test_each_resource_keeps_its_latest_runs(workspace, keep, kept):
    artifacts = Artifacts(workspace)
    for job in "123":
        artifacts.save(ONE, job, f"run {job}", keep)
    assert jobs(workspace) == kept
    assert (artifacts.project_folder(ONE).parent / "artifacts/latest/stdout").read_text() == "run 3"


def test_upstreams_path_is_left_to_an_operator_that_has_it(tmp_path, workspace):
    (tmp_path / "second").mkdir()
    first, second = Artifacts(workspace), Artifacts(tmp_path / "second")
    first.link_from_upstream_path()
    second.link_from_upstream_path()
    second.close()
    assert (tmp_path / "ansible-operator").resolve().parent == workspace
    first.close()
    assert not (tmp_path / "ansible-operator").is_symlink()


def test_a_long_transcript_keeps_its_start_and_end():
    transcript = Transcript(Masker(), limit=100)
    for number in range(1000):
        transcript.take(printed(f"line {number}"))
    lines = transcript.text().splitlines()
    assert (lines[0], lines[-1]) == ("line 0", "line 999")
    assert "[Output is left out here]" in lines and len(lines) < 20


def test_no_part_of_a_secret_survives_a_cut_or_an_early_print():
    mask = Masker()
    transcript = Transcript(mask, limit=200)
    mask.add("s3cret-" * 20)
    transcript.take(printed("generated later-a-secret"))
    transcript.take(printed("a" * 30 + "s3cret-" * 20 + "z" * 300))
    mask.add("later-a-secret")
    assert "cret" not in transcript.text()
