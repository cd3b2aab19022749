"""A machine's text file never hides or replaces a person's."""

import pytest

from tpgn_tf.io import progress
from tpgn_tf.writers.sidecars import Sidecars


@pytest.fixture
def folder(tmp_path):
    for name in ("girl.jpg", "IMG_1.JPG", "hen.jpg", "dog.jpg", "dog.png", "cat.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "girl.caption").write_text("mine")
    (tmp_path / "IMG_1.TXT").write_text("mine")
    (tmp_path / "hen.json").write_text('{"caption": "mine"}')
    return tmp_path


def texts(folder):
    return {path.name: text for path in folder.iterdir() if (text := path.read_text())}


def write_all(folder, overwrite=False, meanwhile=lambda: None):
    photos = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".jpg")
    sidecars = Sidecars(photos, overwrite)
    meanwhile()
    for photo in photos:
        sidecars.write(photo, ["ours"])
    return {photo.name for photo in sidecars.kept}


@pytest.mark.parametrize("late", ["cat.txt", "cat.jpg.CAPTION"])
def test_a_photo_with_any_caption_file_is_left_alone_even_if_it_came_late(folder, late):
    before = texts(folder)
    kept = write_all(folder, meanwhile=lambda: (folder / late).write_text("mine"))
    assert kept == {"girl.jpg", "IMG_1.JPG", "hen.jpg", "cat.jpg"}
    assert texts(folder) == before | {late: "mine", "dog.jpg.txt": "ours\n"}


def test_overwrite_writes_into_the_text_file_that_is_the_photos_alone(folder):
    (folder / "dog.txt").write_text("of dog.png too")
    before = texts(folder)
    assert not write_all(folder, overwrite=True)
    written = ["girl.caption", "IMG_1.TXT", "hen.txt", "dog.jpg.txt", "cat.txt"]
    assert texts(folder) == before | dict.fromkeys(written, "ours\n")


def test_a_name_that_leaves_no_room_is_named_and_the_rest_are_done(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "failed", False)
    for name in ("a" * 251 + ".jpg", "a" * 251 + ".png", "é" * 123 + ".jpg"):
        (tmp_path / name).touch()
    write_all(tmp_path)
    assert texts(tmp_path) == {"é" * 123 + ".txt": "ours\n"}
    assert progress.failed and "not written. File name too long" in capsys.readouterr().err
