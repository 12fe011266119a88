"""Files are replaced together or not at all, and the error says truly which."""

import errno
from pathlib import Path

import pytest

from bayes_splines.support.atomic import replacing


def write_three(folder, monkeypatch, fails):
    """Write a, b and c, of which a and c exist. Renames fail as `fails` says of their number."""
    rename = Path.replace
    renames = []

    def replace(source, target):
        renames.append(target)
        if fails(len(renames)):
            raise OSError(errno.EACCES, "Permission denied")
        return rename(source, target)

    (folder / "a").write_text("earlier")
    (folder / "c").write_text("earlier")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError) as raised, replacing([folder / name for name in "abc"]) as drafts:
        for draft in drafts:
            draft.write_text("new")
    return str(raised.value), {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_failed_rename_undoes_those_before_it(tmp_path, monkeypatch, failing):
    message, files = write_three(tmp_path, monkeypatch, lambda number: number == failing)
    assert files == {"a": "earlier", "c": "earlier"}
    assert "Nothing was replaced" in message


def test_what_cannot_be_undone_is_named(tmp_path, monkeypatch):
    message, files = write_three(tmp_path, monkeypatch, lambda number: number >= 2)
    assert files == {"a": "new", "c": "earlier"}
    assert "Only these files are new: a." in message
