import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rotrbm._atomic import atomic_path, clear_stale, discard, keep_copy, once_written, together


def write(path, text):
    with atomic_path(path) as temporary:
        temporary.write_text(text)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_files_are_replaced_together_or_not_at_all(tmp_path):
    write(tmp_path / "a", "old")
    seen = []
    with pytest.raises(KeyboardInterrupt), together():
        write(tmp_path / "a", "new"), write(tmp_path / "below/b", "new")
        once_written(lambda: seen.append("too soon"))
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"} and not (tmp_path / "below").exists()
    with together():
        write(tmp_path / "a", "new")
        once_written(lambda: seen.append(contents(tmp_path)))
        with together():
            write(tmp_path / "below/b", "new")
    assert seen == [{"a": "new", "below/b": "new"}]


def test_an_earlier_runs_files_go_only_when_the_new_ones_come(tmp_path):
    write(tmp_path / "a", "old"), write(tmp_path / "b", "old")
    with pytest.raises(KeyboardInterrupt), together():
        discard(tmp_path.glob("[ab]"))
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old", "b": "old"}
    with together():
        write(tmp_path / "a", "new")
        discard([tmp_path / "a", tmp_path / "b", tmp_path / "never there"])
    assert contents(tmp_path) == {"a": "new"}


def test_an_interrupt_between_two_renames_waits_for_the_rest(tmp_path, monkeypatch):
    replace = Path.replace

    def interrupted(self, target):
        monkeypatch.undo()
        replace(self, target)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), together():
        write(tmp_path / "a", "new"), write(tmp_path / "b", "new")
        monkeypatch.setattr(Path, "replace", interrupted)
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_what_a_killed_run_left_is_cleared_and_a_live_run_is_not_disturbed(tmp_path):
    script = """
import os, sys
from rotrbm._atomic import atomic_path
with atomic_path(sys.argv[1]) as temporary:
    temporary.write_text("half")
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "killed.csv"], check=False)
    (tmp_path / ".part-0123456789ab.csv").write_text("of an earlier release")
    (tmp_path / ".part-one.txt").write_text("the user's")
    assert "half" in contents(tmp_path).values()
    with together():
        write(tmp_path / "live.csv", "whole")
        clear_stale(tmp_path)
    assert contents(tmp_path) == {"live.csv": "whole", ".part-one.txt": "the user's"}


def test_an_error_names_the_users_file(tmp_path):
    with pytest.raises(IsADirectoryError) as caught, together():
        write(tmp_path / "a", "new")
        (tmp_path / "a").mkdir()
    assert ".part-" not in str(caught.value) and caught.value.filename == str(tmp_path / "a")


@pytest.mark.parametrize("no_locks", [errno.ENOLCK, errno.ENOSYS])
def test_writing_works_on_a_share_without_locks_or_permissions(tmp_path, monkeypatch, recwarn, no_locks):
    def refusing(code):
        def refuse(*arguments, **options):
            raise OSError(code, os.strerror(code))

        return refuse

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refusing(no_locks))
    monkeypatch.setattr(os, "chmod", refusing(errno.EPERM))
    monkeypatch.setattr(os, "fsync", refusing(errno.EINVAL))
    write(tmp_path / "a", "old")
    with together():
        write(tmp_path / "a", "new")
        clear_stale(tmp_path)  # it cannot tell that this run is alive, so it must leave it alone
    assert contents(tmp_path) == {"a": "new"} and not recwarn


def test_a_copy_replaces_no_other(tmp_path):
    for text in ("one", "two", "two"):
        write(tmp_path / "a.csv", text)
        keep_copy(tmp_path / "a.csv")
    assert contents(tmp_path) == {"a.csv": "two", "a-1.csv": "one", "a-2.csv": "two"}
