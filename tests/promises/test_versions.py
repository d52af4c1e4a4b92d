"""The checks say what is wrong when they can't get a release."""

import subprocess

import pytest

from promises.versions import RELEASES, MissingRelease, export


@pytest.mark.parametrize("is_repository", [False, True], ids=["no history", "another history"])
def test_a_missing_release_is_named_with_the_fix(tmp_path, monkeypatch, is_repository):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    if is_repository:
        subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    name, commit = next(iter(RELEASES.items()))

    with pytest.raises(MissingRelease, match=f"commit {commit}.*git fetch --unshallow"):
        export(name, tmp_path / "release", repository=tmp_path)
