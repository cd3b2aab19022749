import unicodedata

import pytest

from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.errors import TpgnError


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


@pytest.mark.parametrize(
    "name",
    [
        "trip/Café.jpg",
        "CAFÉ.JPG",
        unicodedata.normalize("NFD", "./trip/Café.jpg"),
        "C:\\Users\\ann\\trip\\Café.jpg",
        "https://example.com/trip/Café.jpg",
        "Café",
    ],
)
def test_finds_a_photo_however_its_name_is_written(tmp_path, name):
    index = PhotoIndex([folder_of(tmp_path, "trip/Café.jpg", "trip/Café.txt", "trip/._Café.jpg")])
    assert index.find(name) == tmp_path / "trip/Café.jpg"


def test_folders_tell_namesakes_apart(tmp_path):
    folder_of(tmp_path, "cats/1.jpg", "dogs/1.jpg")
    for folders in ([tmp_path], [tmp_path / "cats", tmp_path / "dogs"]):
        index = PhotoIndex(folders)
        assert index.find("cats/1.jpg") == tmp_path / "cats/1.jpg"
        assert index.find("old/dogs/1.jpg") == tmp_path / "dogs/1.jpg"
        with pytest.raises(TpgnError, match="fits both"):
            index.find("1.jpg")


def test_another_folder_or_extension_is_another_photo(tmp_path):
    index = PhotoIndex([folder_of(tmp_path, "dogs/1.jpg")])
    assert index.find("cats/1.jpg") is None
    assert index.find("1.png") is None


def test_two_photos_never_share_a_file(tmp_path):
    index = PhotoIndex([folder_of(tmp_path, "1.jpg")])
    assert index.find("1.jpg") == index.find("dogs/1.jpg") == tmp_path / "1.jpg"
    with pytest.raises(TpgnError, match="both lead to"):
        index.find("cats/1.jpg")


def test_the_exact_name_wins(tmp_path):
    index = PhotoIndex([folder_of(tmp_path, "a.jpg", "old/a.jpg", "a.png")])
    for name in ("a.jpg", "old/a.jpg", "a.png"):
        assert index.find(name) == tmp_path / name


def test_copies_of_one_photo_are_not_ambiguous(tmp_path):
    folder_of(tmp_path, "one/a.jpg", "two/a.jpg")
    (tmp_path / "two/a.jpg").write_text("one/a.jpg")
    assert PhotoIndex([tmp_path]).find("a.jpg").read_text() == "one/a.jpg"


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(TpgnError, match="nowhere: not a folder"):
        PhotoIndex([tmp_path / "nowhere"])
