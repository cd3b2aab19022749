import csv
import re

import hypothesis
import hypothesis.strategies as st
import pytest

from tests.captcha import scenes
from tpgn_tf import TpgnError
from tpgn_tf.captcha.collect import page
from tpgn_tf.captcha.collect.collection import PhotoCollection
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.text.cleaning import clean_caption

SENTENCE = 'A "café" dog, running\nvery fast'


@pytest.fixture
def folder(tmp_path):
    return scenes.write_photos(tmp_path / "photos", range(3))


def handle(client, path="/"):
    found = re.search(r'name="photo" value="(\w+)"', client.get(path).text)
    return found and found[1]


def described(path):
    return {photo.name: photo.captions for photo in read_captions([path])}


@pytest.mark.parametrize("file", ["captions.csv", "captions.tsv", "captions.jsonl"])
def test_the_least_described_comes_first_also_after_a_restart(folder, tmp_path, file):
    for _ in range(6):
        client = page.create_app(PhotoCollection([folder], tmp_path / file)).test_client()
        assert (
            client.post("/", data={"photo": handle(client), "caption": SENTENCE}).status_code == 303
        )
    assert described(tmp_path / file) == {
        scenes.name(i): [clean_caption(SENTENCE)] * 2 for i in range(3)
    }


def test_nobody_gets_a_photo_twice_and_a_broken_one_is_passed_over(folder, tmp_path, capsys):
    (folder / "broken.jpg").write_bytes(b"")
    app = page.create_app(PhotoCollection([folder], tmp_path / "captions.csv"))
    client = app.test_client()
    client.post("/", data={"photo": handle(client), "skip": "1"})
    for _ in range(2):
        fields = {"photo": handle(client), "caption": SENTENCE}
        assert b"private-name" not in client.get(f"/photos/{fields['photo']}").data
        client.post("/", data=fields)
        client.post("/", data=fields)  # A double click.
    assert handle(client) is None and handle(app.test_client())
    assert list(map(len, described(tmp_path / "captions.csv").values())) == [1, 1]
    assert "broken.jpg: the file is empty" in capsys.readouterr().err


def test_bad_requests_save_nothing(folder, tmp_path):
    client = page.create_app(PhotoCollection([folder], tmp_path / "c.csv")).test_client()
    fields = {"photo": handle(client), "caption": SENTENCE}
    short = client.post("/", data={**fields, "caption": '"><b>dog'})
    assert short.status_code == 422 and "&lt;b&gt;dog" in short.text
    assert client.post("/", data={**fields, "caption": "dog " * 126}).status_code == 422
    assert client.post("/", data={**fields, "photo": scenes.name(0)}).status_code == 410
    assert (
        client.post("/", data=fields, headers={"Origin": "http://other.example"}).status_code == 403
    )
    assert client.post("/", data=fields, headers={"Host": "other.example"}).status_code == 403
    assert not (tmp_path / "c.csv").exists()


def test_with_a_key_only_its_link_works(folder, tmp_path):
    app = page.create_app(PhotoCollection([folder], tmp_path / "c.csv"), key="k3y")
    client = app.test_client()
    assert client.get("/k3y/", headers={"Host": "office.example"}).status_code == 200
    assert client.get("/").status_code == 404
    assert client.get(f"/photos/{handle(client, '/k3y/')}").status_code == 404


def test_no_cell_is_a_formula_and_the_answers_are_private(folder, tmp_path):
    (folder / scenes.name(0)).rename(folder / "=1+1.jpg")
    path = tmp_path / "captions.csv"
    PhotoCollection([folder], path).add("=1+1.jpg", "= @SUM(A1) dogs;=2")
    with path.open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1.jpg", "'= @SUM(A1) dogs;'=2"]]
    assert described(path)["=1+1.jpg"] == ["= @SUM(A1) dogs;=2"]
    assert PhotoCollection([folder], path).counts["=1+1.jpg"] == 1
    for private in (path, tmp_path / ".captions.csv.team"):
        assert private.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\r\n"])
def test_the_rows_that_are_there_keep_their_bytes(folder, tmp_path, encoding, ending):
    collection = PhotoCollection([folder], path := tmp_path / "captions.csv")
    edited = f"image,caption\r\n{scenes.name(1)},Žluťoučký kůň"
    path.write_bytes((edited + ending).encode(encoding))
    collection.add(scenes.name(0), "A café")
    assert path.read_bytes() == f"{edited}\r\n{scenes.name(0)},A café\r\n".encode(encoding)


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "mac-roman"])
def test_a_file_in_a_legacy_encoding_is_left_alone(folder, tmp_path, encoding):
    running = PhotoCollection([folder], path := tmp_path / "captions.csv")
    path.write_bytes(content := f"image,caption\n{scenes.name(1)},A café\n".encode(encoding))
    for action in (lambda: PhotoCollection([folder], path), lambda: running.add("a.jpg", "é")):
        with pytest.raises(TpgnError, match="Save it as UTF-8"):
            action()
    assert path.read_bytes() == content


@pytest.mark.parametrize("file", ["coco.json", "other.csv"])
def test_a_file_of_another_layout_is_left_alone(folder, tmp_path, file):
    (tmp_path / file).write_text('{"images": [], "annotations": []}')
    with pytest.raises(TpgnError, match="Name a new file"):
        PhotoCollection([folder], tmp_path / file)


def test_any_description_is_read_back(folder, tmp_path):
    @hypothesis.given(st.text(), st.sampled_from(["c.csv", "c.tsv", "c.jsonl"]))
    @hypothesis.example("A|", "c.csv")
    def round_trip(text, file):
        (tmp_path / file).unlink(missing_ok=True)
        caption = f"a dog {text} runs in a field"
        PhotoCollection([folder], tmp_path / file).add(scenes.name(0), caption)
        saved = clean_caption(caption).replace("|", "/")
        assert described(tmp_path / file) == {scenes.name(0): [saved]}

    round_trip()


def test_the_link_and_each_persons_progress_outlast_a_restart(folder, tmp_path):
    key = (collection := PhotoCollection([folder], tmp_path / "c.csv")).team.key
    client = page.create_app(collection, key).test_client()
    fields = {"photo": handle(client, f"/{key}/"), "caption": SENTENCE}
    client.post(f"/{key}/", data=fields)
    cookie, collection = (
        client.get_cookie("tpgn_describer").value,
        PhotoCollection([folder], tmp_path / "c.csv"),
    )
    client = page.create_app(collection, collection.team.key).test_client()
    client.set_cookie("tpgn_describer", cookie)
    assert "You have written 1" in client.get(f"/{key}/").text
    assert fields["photo"] not in {handle(client, f"/{key}/") for _ in range(20)}
    lost = client.post("/old-link/", data={"caption": "my <own> words"})
    assert lost.status_code == 404 and "my &lt;own&gt; words" in lost.text


def test_progress_on_a_deleted_captions_file_stays_forgotten(folder, tmp_path):
    path, first, second = tmp_path / "c.csv", scenes.name(0), scenes.name(1)
    keys = set()
    for photo in (first, second):
        path.unlink(missing_ok=True)
        collection = PhotoCollection([folder], path)
        collection.add(photo, SENTENCE)
        collection.team.saw("ann", photo, SENTENCE)
        keys.add(collection.team.key)
    team = PhotoCollection([folder], path).team
    assert team.describer("ann").seen == {second: [SENTENCE]} and keys == {team.key}
