"""A write is whole or absent, keeps what the old file was, and replaces nothing unasked."""

import errno
import os
import resource
import signal

import pytest

from tpgn_tf import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.journal import Journal


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_rewrite_follows_the_link_and_is_never_less_private(tmp_path):
    (real := tmp_path / ("é" * 127)).write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with files.atomic_writer(link) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600

    journal = Journal(link, {})
    journal.add("key", 1)
    files.write_text(secret := tmp_path / "secret", "", private=True)
    assert journal.path.stat().st_mode & 0o777 == secret.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_meanwhile_can_be_left(tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(FileExistsError), files.atomic_writer(tmp_path / "a", replace=False):
        (tmp_path / "a").write_text("mine")
    files.write_text(tmp_path / "b", "ours", replace=False)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "mine", "b": "ours"}


def test_a_failed_write_names_its_file_and_leaves_the_old_one(tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    with pytest.raises(OSError, match=r"No space left.*page\.html"), files.atomic_writer(page):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert names(tmp_path) == ["page.html"] and page.read_text() == "old"


def test_a_full_disk_is_named_and_leaves_nothing_behind(tpgn, tmp_path):
    from tests import photo_model

    def small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    flags = [f"--model={photo_model.save(tmp_path / 'model')}", f"--export_dir={tmp_path / 'out'}"]
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    said = tpgn("export", *flags, status=1, env=env, preexec_fn=small_files_only).stderr
    assert f"{tmp_path / 'out'}: File too large. Make room" in said
    assert not list((tmp_path / "out").glob("*partial"))


def test_only_what_a_killed_writer_left_is_cleared(tmp_path):
    theirs = [".film.mp4.partial", ".notes.20240131.partial"]
    for name in [*theirs, ".tpgn-0badcafe0badcafe.partial"]:
        (tmp_path / name).touch()
    with files.atomic_writer(tmp_path / "slow.html", sweep=False):
        for partial in tmp_path.iterdir():
            os.utime(partial, (0, 0))
        with files.lock_folder(tmp_path):
            files.write_text(tmp_path / "page.html", "done")
    assert set(names(tmp_path)) - {".lock"} == {*theirs, "page.html", "slow.html"}


def test_a_file_is_locked_under_any_name(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "all.csv")
    with files.lock_file(tmp_path / "all.csv"), files.lock_file(tmp_path / "other.csv"):  # noqa: SIM117
        with pytest.raises(TpgnError, match="another process"), files.lock_file(link):
            pass
    assert names(tmp_path) == ["link"]


def test_only_overwrite_replaces_a_file_and_nothing_replaces_an_input(tmp_path):
    (path := tmp_path / "trees.tsv").touch()
    files.require_writable(path, "trees", False)
    path.write_text("mine")
    files.require_writable(path, "trees", True)
    os.link(path, tmp_path / "same")
    for target, overwrite, cause in [
        (path, False, "give `overwrite`"),
        (tmp_path / "same", True, "overwrite an input"),
        (tmp_path, True, "is a folder"),
        (path / "below", True, "cannot be made"),
    ]:
        with pytest.raises(TpgnError, match=cause):
            files.require_writable(target, "trees", overwrite, [path] if overwrite else [])


def test_a_journal_that_is_cut_anywhere_gives_its_whole_entries_and_goes_on(tmp_path):
    journal = Journal(output := tmp_path / "out", settings := {"ban": ("man",)})
    for number in range(3):
        journal.add(f"é{number}", [number, "a\nb"])
    whole = journal.path.read_bytes()
    for end in range(whole.index(b"\n"), len(whole) + 1):
        journal.path.write_bytes(whole[:end])
        Journal(output, settings).add("next", None)
        kept = {f"é{number}": [number, "a\nb"] for number in range(whole[:end].count(b"]]"))}
        assert Journal(output, settings).entries == kept | {"next": None}


def test_a_journal_of_other_settings_is_kept_unless_overwritten(tmp_path):
    Journal(output := tmp_path / "out", {"model": "a"}).add("key", 1)
    with pytest.raises(TpgnError, match=r'other settings \({"model": "a"}\)'):
        Journal(output, {"model": "b"})
    assert Journal(output, {"model": "b"}, overwrite=True).entries == {}
    assert Journal(output, {"model": "a"}).entries == {"key": 1}
