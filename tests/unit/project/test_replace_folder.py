"""Replacing all the files of a folder, and taking that back."""

import pytest

from helpers import write_files
from scaffolding import snapshot
from watchkeeper.project.files import Files
from watchkeeper.support.errors import UserError


@pytest.mark.parametrize(
    ("old", "new"),
    [(["a/b/c", "d"], ["d"]), (["a/b"], ["a/c"]), (["a"], ["a/b"]), (["a/b"], ["a"]), ([], ["a/b"])],
)
def test_a_replaced_folder_has_only_the_new_files_until_it_is_undone(tmp_path, old, new):
    root = write_files(tmp_path / "root", {"other": b"", **{f"top/{path}": b"old" for path in old}})
    contents, before, files = dict.fromkeys(new, b"new"), snapshot(root), Files(root)
    files.replace_folder("top", contents)
    files.save()
    assert snapshot(root / "top") == snapshot(write_files(tmp_path / "expected", contents))
    files.undo()
    assert snapshot(root) == before


def test_nothing_is_written_through_a_link(tmp_path):
    write_files(tmp_path, {"shared/a": b"old", "top/b": b"old"})
    (tmp_path / "top/link").symlink_to(tmp_path / "shared")
    with pytest.raises(UserError, match="top/link is a link"):
        Files(tmp_path).replace_folder("top", {"link/a": b"new"})
