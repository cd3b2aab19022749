import json
from typing import NamedTuple
from unicodedata import normalize

import hypothesis
import hypothesis.strategies as st
import pytest
from pycocotools.coco import COCO

from tests.data.test_captions import as_csv
from tpgn_tf import TpgnError, evaluate
from tpgn_tf.api import evaluation
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.evaluation.results import Results, are_results
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.writers import caption_files


class Photo(NamedTuple):
    name: str
    image_id: int | str


PHOTOS = [Photo("val/a.jpg", 42), Photo("test/a.jpg", 7), Photo("val/b.jpg", 9), Photo("é.png", 0)]


def read_results(path, photos, **options):
    return Results(path).of(photos, **options)


def write_results(path, photos, captions):
    pairs = zip(photos, captions, strict=True)
    caption_files.write_coco_results(
        path, [{"image_id": p.image_id, "caption": text} for p, text in pairs]
    )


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
        ([None], "no column names the photos"),
        ([], "holds no captions"),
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
    assert read_results(path, PHOTOS) == {
        n: clean_caption(normalize("NFC", text)) for n, text in enumerate(captions)
    }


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


TRUTH = {"7.jpg": ["A hen pecks at seeds", "A bird feeds here"], "8.jpg": ["A wet fox runs home"]}
SAID = {"7.jpg": "a plate of pasta", "8.jpg": "some snow on a hill"}
RIGHT = {"said": list(SAID.values()), "references": list(TRUTH.values())}


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """What `evaluate` would score, for results that `make` writes for each photo."""
    monkeypatch.setattr(
        evaluation, "_score", lambda said, _, refs: {"said": said, "references": refs}
    )
    (tmp_path / "truth.json").write_text(json.dumps(TRUTH))

    def scored(make, captions="truth.json", **options):
        records = [make(name, SAID[name], TRUTH[name]) for name in SAID]
        (tmp_path / "said.json").write_text(json.dumps(records))
        return evaluate(results=tmp_path / "said.json", captions=tmp_path / captions, **options)

    return scored


@pytest.mark.parametrize(
    "make",
    [
        lambda name, said, truth: {"image_id": name, "caption": truth[0], "prediction": said},
        lambda name, said, truth: {"image": name, "captions": truth, "blip": said},
        lambda name, said, truth: {"file": name, "gt": " | ".join(truth), "caption": said},
        lambda name, said, _: {"question_id": name[0], "prompt": "What is shown?", "text": said},
        lambda name, said, _: {"url": f"https://a.example/{name}?w=6", "output": [said]},
        lambda name, said, _: {"image_id": 15 - int(name[0]), "file_name": name, "caption": said},
    ],
)
def test_the_prediction_is_scored_whatever_stands_beside_it(scored, make):
    assert scored(make) == RIGHT


def test_one_file_may_hold_both(scored):
    def make(name, said, truth):
        return {"image": name, "generated_caption": said, "reference_captions": " | ".join(truth)}

    assert scored(make, "said.json") == RIGHT


def test_references_may_name_photos_by_their_address(scored, tmp_path):
    rows = [(f"https://a.example/{n}?w=6", text) for n, texts in TRUTH.items() for text in texts]
    (tmp_path / "urls.csv").write_text(as_csv([("url", "text"), *rows]))
    assert scored(lambda name, said, _: {"image_id": name, "caption": said}, "urls.csv") == RIGHT


def test_a_reference_that_fits_no_reading_stops_the_scoring(scored, tmp_path):
    (tmp_path / "c.csv").write_text("image,caption,by\n7.jpg,A hen,Ann\n8.jpg,1,000 foxes,Bo")
    with pytest.raises(TpgnError, match="line 3: has 4 cells"):
        scored(lambda name, said, _: {"image": name, "caption": said}, "c.csv")


def test_the_column_flags_work_on_results(scored):
    def make(name, said, truth):
        return {"source": "7.jpg", "target": name, "caption": truth[0], "blip": said}

    with pytest.raises(TpgnError, match="`photo_column=NAME`"):
        scored(make)
    with pytest.raises(TpgnError, match=r"'caption' and 'blip'.*`results_column=NAME`"):
        scored(make, photo_column="target")
    for flag in ("results_column", "caption_column"):
        assert scored(make, photo_column="target", **{flag: "blip"}) == RIGHT
        with pytest.raises(TpgnError, match="has no column 'git'"):
            scored(make, photo_column="target", **{flag: "git"})


def test_references_are_scored_as_results_only_on_request(scored):
    def make(name, _, truth):
        return {"image_id": name, "caption": truth[0].lower() + "."}

    with pytest.raises(TpgnError, match="one of the references"):
        scored(make)
    assert scored(make, results_column="caption")["said"][1] == "a wet fox runs home."


def test_an_old_file_and_idle_settings_are_refused(scored, tmp_path):
    def make(name, said, _):
        return {"image": name, "caption": said}

    (path := tmp_path / "mine.json").write_text('[{"image_id": 1, "caption": "my own"}]')
    for options, message in [
        ({"write_results": path}, "exists"),
        ({"beam_size": 2}, "`beam_size` has no effect"),
        ({"split": "val"}, "no photo in `split=val`"),
    ]:
        with pytest.raises(TpgnError, match=message):
            scored(make, **options)
    assert "my own" in path.read_text()
    scored(make, write_results=path, overwrite=True)
    assert json.loads(path.read_text())[0] == {"image_id": "7.jpg", "caption": SAID["7.jpg"]}


@pytest.mark.parametrize("model", ["run/model.npz", "run/mine.keras"])
def test_a_rival_model_may_be_named_by_its_file(model, tmp_path):
    (tmp_path / "run").mkdir()
    for name in (model, "said.json", "said"):
        (tmp_path / name).touch()
    assert not are_results(tmp_path / model) and not are_results(tmp_path / "run")
    assert are_results(tmp_path / "said.json") and are_results(tmp_path / "said")
