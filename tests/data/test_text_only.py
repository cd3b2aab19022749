import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import tpgn_tf
from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.data import order
from tpgn_tf.data.captions.reader import read_sentences
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.synthetic import SyntheticFeatures

FIRST, SECOND = "A fox, red and wet, runs.", 'The "owl" sleeps; see owl.jpg'


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.txt", f"{FIRST}\n\n{SECOND}\n", "utf-8"),
        ("a.txt", f"{FIRST}\r\n{SECOND}", "utf-16"),
        ("a.txt", f"x.jpg#0\t{FIRST}\nx.jpg#1\t{SECOND}", "utf-8-sig"),
        ("a.txt", f"1000268201_693b {FIRST}\n1001773457_577c {SECOND}", "utf-8"),
        ("a.txt", f"image\tcaption\nx.jpg\t{FIRST}\ny.jpg\t{SECOND}", "utf-8"),
        ("a.csv", f'"{FIRST}"\n"The ""owl"" sleeps; see owl.jpg"', "utf-8"),
        ("a.csv", f'n,text\n1,"{FIRST}"\n2,"The ""owl"" sleeps; see owl.jpg"', "utf-8"),
        ("a.json", json.dumps({"x.jpg": [FIRST, SECOND]}), "utf-8"),
    ],
)
def test_lines_and_captions_files_give_the_same_sentences(name, content, encoding, tmp_path):
    (tmp_path / name).write_bytes(content.encode(encoding))
    assert [c for entry in read_sentences(tmp_path / name) for c in entry.captions] == [
        FIRST,
        SECOND,
    ]


@given(
    lines=st.lists(
        st.from_regex(r"([a-z]{1,8}|[a-z0-9]{1,4})([,;|]? [a-z\"']{1,8}){0,6}", fullmatch=True),
        min_size=1,
    )
)
def test_prose_is_never_taken_for_a_table(lines, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "prose.txt"
    path.write_text("\n".join(lines))
    assert [entry.captions for entry in read_sentences(path)] == [[line] for line in lines]


def test_sorted_sentences_keep_the_numbers_that_they_begin_with(tmp_path):
    lines = ["1,000 people march", "1950s cars, parked", *["2 dogs run"] * 60, "A cat sits"]
    (tmp_path / "sorted.txt").write_text("\n".join(lines))
    found = read_sentences(tmp_path / "sorted.txt")
    assert [(entry.name, *entry.captions) for entry in found] == [("", line) for line in lines]


def test_text_adds_words_and_gives_away_no_held_out_photo(tmp_path):
    rows = ["a.jpg,train,a dog", "b.jpg,val,a secret cat", "c.jpg,test,a dog"]
    (tmp_path / "captions.csv").write_text("\n".join(["image,split,caption", *rows]))
    np.savez(tmp_path / "v.npz", **{f"{name}.jpg": np.ones(2) * ord(name) for name in "abc"})
    (tmp_path / "lines.txt").write_text(f"A fox.\nA secret cat.\nA dog\n{'long ' * 101}")
    rows = ["B.JPG,,a tabby", "x.jpg,test,a hidden hen", "y.jpg,,an owl", "y.jpg,,one owl"]
    (tmp_path / "more.csv").write_text("\n".join(["image,split,caption", *rows]))
    (tmp_path / "empty.txt").write_text("\n")

    def prepare(*names):
        text, features = [tmp_path / name for name in names], tmp_path / "v.npz"
        captions = tmp_path / "captions.csv"
        return tpgn_tf.prepare(
            captions, tmp_path / "data", features=features, text=text, min_count=1
        )

    made, dataset = prepare("lines.txt", "more.csv"), Dataset.open(tmp_path / "data")
    assert dataset.text == [["a fox"], ["a dog"], ["an owl", "one owl"]]
    assert set(dataset.vocabulary.words) == {"a", "dog", "fox", "an", "one", "owl"}
    assert made["photos"] == {"train": 1, "val": 1, "test": 1} and made["text"] == 4
    assert len(made["left_out"]) == 3
    for name, cause in [("empty.txt", "no sentence"), ("absent.txt", "Point `text`")]:
        with pytest.raises(TpgnError, match=cause):
            prepare(name)


def test_synthetic_features_are_a_ridge_regression_plus_its_leave_one_out_errors(tmp_path):
    dataset = tiny.dataset(tmp_path)
    photos = dataset.split("train")
    dataset.text = [photos[4].tokens] * 3000
    source, truth = SyntheticFeatures(dataset), dataset.features_of(photos)
    words = TfidfVectorizer(analyzer=str.split).fit_transform(" ".join(p.tokens) for p in photos)
    words = words.toarray()

    def predict(row, kept):
        return Ridge(2).fit(words[kept], truth[kept]).predict(words[[row]])[0]

    errors = np.array([truth[i] - predict(i, np.arange(54) != i) for i in range(54)])
    drawn = source(np.arange(3000), [0, 0])
    assert_allclose(drawn.mean(axis=0), predict(4, slice(None)), atol=0.015)
    assert_allclose(np.cov(drawn.T), errors.T @ errors / 54, atol=0.004)

    again, later = (source(np.array([7, 2]), [0, step]) for step in (0, 1))
    assert_allclose(again[1], drawn[2], atol=1e-6)
    assert np.abs(later[1] - drawn[2]).max() > 0.05


def test_each_epoch_takes_every_pair_and_its_turn_of_the_text():
    has_photo = np.arange(9) < 3
    epochs = [set(order.epoch_items(has_photo, 1 / 3, 0, epoch)) for epoch in range(3)]
    assert [len(items) for items in epochs] == [5, 5, 5]
    assert set.intersection(*epochs) == {0, 1, 2} and set.union(*epochs) == set(range(9))


def test_a_model_learns_from_text_how_to_describe_photos(tmp_path):
    dataset = tiny.dataset(tmp_path / "data")
    pairs = [(colour, animal) for colour in tiny.COLOURS for animal in tiny.ANIMALS]
    dataset.text = [[f"the {animal} on grass {colour}"] * 3 for colour, animal in pairs] * 12
    for photo in dataset.photos[54:]:
        colour, animal = photo.tokens[0].split()[1:3]
        photo.tokens = [f"the {animal} on grass {colour}"] * 3
    dataset.save()
    settings = tiny.small("cnn_lstm", units=32)
    settings |= {"epochs": 8, "select_by": "loss", "max_length": 8}
    best = tpgn_tf.train(dataset.folder, tmp_path / "run", **settings)
    # No training photo has such a caption. Guessing its two free words would cost 0.37 a token.
    assert best["loss"] < 0.3
    settings |= {"objective": "self_critical", "epochs": 1, "text_share": 0.5}
    tpgn_tf.train(dataset.folder, tmp_path / "more", init_from=tmp_path / "run", **settings)
    with np.load(tmp_path / "more" / "checkpoint.npz") as stored:
        assert json.loads(stored["description.json"].tobytes())["history"]["step"] == (54 + 54) / 4
