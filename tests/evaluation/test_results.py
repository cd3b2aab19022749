import json
from typing import NamedTuple

import hypothesis
import hypothesis.strategies as st
import pytest
from pycocotools.coco import COCO

from tpgn_tf import TpgnError
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.evaluation.results import Results, write_results


class Photo(NamedTuple):
    name: str
    image_id: int | str


PHOTOS = [Photo("val/a.jpg", 42), Photo("test/a.jpg", 7), Photo("val/b.jpg", 9), Photo("é.png", 0)]


def read_results(path, photos, **options):
    return Results(path).of(photos, **options)


def results_file(folder, *ids, encoding="utf-8"):
    entries = [{"image_id": image_id, "caption": f"café {n}"} for n, image_id in enumerate(ids)]
    path = folder / "results.json"
    path.write_text(json.dumps(entries, ensure_ascii=False), encoding)
    return path


@pytest.mark.parametrize("image_id", [9, 9.0, "9", "000000000009", "val/b.jpg", "b.jpg", "b"])
def test_every_spelling_of_an_id_finds_the_photo(tmp_path, image_id):
    assert read_results(results_file(tmp_path, image_id), PHOTOS) == {2: "café 0"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_some_photos_come_back_in_the_photos_order(tmp_path, encoding):
    path = results_file(tmp_path, "/photos/é.png", 42, encoding=encoding)
    assert list(read_results(path, PHOTOS).items()) == [(0, "café 1"), (3, "café 0")]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([42, "val/a.jpg"], "result 2: image_id 'val/a.jpg' has a result already"),
        ([42, 43], "result 2: image_id 43 is unknown"),
        (["other/b.jpg"], "'other/b.jpg' is unknown"),
        (["a.jpg"], "'a.jpg' fits several photos"),
        ([None], "result 1: needs an image_id"),
        ([], "holds no list"),
    ],
)
def test_bad_ids_are_named(tmp_path, ids, message):
    with pytest.raises(TpgnError, match=message):
        read_results(results_file(tmp_path, *ids), PHOTOS)


def test_unknown_ids_can_be_skipped_unless_all_are_unknown(tmp_path):
    assert read_results(results_file(tmp_path, 1, 7), PHOTOS, skip_unknown=True) == {1: "café 1"}
    with pytest.raises(TpgnError, match="unknown"):
        read_results(results_file(tmp_path, 1), PHOTOS, skip_unknown=True)


def test_pycocotools_loads_what_is_written(tmp_path):
    write_results(tmp_path / "results.json", PHOTOS[:2], ["a café", ""])
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}, {"id": 7}], "annotations": []}
    truth.createIndex()
    loaded = truth.loadRes(str(tmp_path / "results.json"))
    assert [loaded.imgToAnns[i][0]["caption"] for i in (42, 7)] == ["a café", ""]


@hypothesis.given(st.lists(st.text(), min_size=4, max_size=4))
def test_any_caption_survives_a_round_trip(tmp_path_factory, captions):
    path = tmp_path_factory.getbasetemp() / "round_trip.json"
    write_results(path, PHOTOS, captions)
    assert read_results(path, PHOTOS) == dict(enumerate(captions))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 50) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["image_id", "caption"]), inner)
    ),
)


@hypothesis.given(JSON.map(lambda value: json.dumps(value).encode()) | st.binary())
def test_any_file_is_read_or_refused_by_name(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_bytes(content)
    try:
        assert all(isinstance(text, str) for text in read_results(path, PHOTOS).values())
    except TpgnError as error:
        assert str(error).startswith(str(path))


def test_a_records_own_id_is_kept(tmp_path):
    (path := tmp_path / "references.json").write_text(
        json.dumps([{"image": "val/b.jpg", "caption": "A hen sits", "image_id": 9}])
    )
    assert read_results(results_file(tmp_path, 9), read_captions([path])) == {0: "café 0"}
