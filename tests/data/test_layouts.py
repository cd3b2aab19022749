"""Captions as other tools and other people lay them out."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tpgn_tf
from tests.data.test_captions import as_csv
from tpgn_tf import TpgnError
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.captions.reading import Reading, ReadingOptions
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.photos.photo_names import NameIndex
from tpgn_tf.io import spreadsheet

HEN, FOX, OWL = "A hen pecks at seeds", "A fox, wet, runs home", "An owl looks down"
EXPECTED = {"7.jpg": [HEN], "8.jpg": [FOX]}
TWO = {"7.jpg": [HEN, OWL], "8.jpg": [FOX]}


def table(*rows, **options):
    return as_csv(rows, **options)


def records(make):
    return json.dumps([make(name, texts) for name, texts in TWO.items()])


def task(name, texts):
    def annotation(said, cancelled):
        result = [{"type": "textarea", "from_name": "words", "value": {"text": said}}]
        return {"was_cancelled": cancelled, "result": result}

    notes = [annotation(texts, False), annotation(["given up half way"], True)]
    return {"id": 1, "data": {"pic": f"/data/upload/3/0badcafe-{name}"}, "annotations": notes}


def cvat(name, texts):
    tags = "".join(f'<tag label="about"><attribute name="en">{t}</attribute></tag>' for t in texts)
    return f'<image name="{name}" subset="default">{tags}</image>'


def chat(name, texts):
    turns = [("user", "What is in this photo?"), ("assistant", texts[0])]
    return {"images": [name], "messages": [{"role": r, "content": c} for r, c in turns]}


ONE_EACH = {
    "a comment": table(
        ("Photo", "Comments", "Description"), ("7.jpg", "ok", HEN), ("8.jpg", "too dark", FOX)
    ),
    "a caption's number": table(
        ("image", "Caption #", "Caption"), ("7.jpg", 1, HEN), ("8.jpg", 1, FOX)
    ),
    "a licence and an author": table(
        ("file", "text", "terms", "by"),
        ("7.jpg", HEN, "free for any use", "Ann Marie Smith"),
        ("8.jpg", FOX, "free for any use", "Jan Van Dijk"),
        ("8.jpg", "", "free for any use", "Jan Van Dijk"),
    ),
    "a name beside an id": table(("name", "image_id", "caption"), ("Ann", 7, HEN), ("Bo", 8, FOX)),
    "a row's number": table(
        ("", "id", "file", "caption"), (0, 8, "7.jpg", HEN), (1, 7, "8.jpg", FOX)
    ),
    "ids as floats": table(("image_id", "caption"), (7.0, HEN), (8.0, FOX)),
    "ids with no header": f"007\t{HEN}\n008\t{FOX}\n",
    "an unquoted comma mid-row": f"image,caption,by\n7.jpg,{HEN},Ann\n8.jpg,{FOX},\n",
    "an unquoted comma first": f"caption,image\n{HEN},7.jpg\n{FOX},8.jpg\n",
    "a lost separator": f"image| n| comment\n7.jpg| 0| {HEN}\n8.jpg| 4   {FOX}\n",
    "a title": f"Photos, captions\n\nimage;caption\n7.jpg;{HEN}\n8.jpg;{FOX}\n",
    "old Mac line ends": f'image,caption\r7.jpg,"{HEN.replace(" ", chr(10), 1)}"\r8.jpg,"{FOX}"\r',
    "joined files": f"\ufeff7.jpg#0\t{HEN}\n\ufeff8.jpg#0\t{FOX}\n",
    "addresses": f"{HEN}\thttps://a.example/7.jpg?w=6\n{FOX}\thttps://a.example/%38.jpg?w=6\n",
    "keys with a language": f"7.jpg#enc#0 {HEN}\n8.jpg#enc#0 {FOX}\n",
    "a space after the id": f"7 {HEN}\n8 {FOX}\n",
    "prompts": "\n".join(json.dumps({"image": n, "prompt": t[0]}) for n, t in TWO.items()),
    "a chat": records(chat),
    "columns": json.dumps({"image": {"0": "7.jpg", "1": "8.jpg"}, "text": {"0": HEN, "1": FOX}}),
    "keys that differ": json.dumps(
        [{"image": "7.jpg", "text": HEN}, {"file": "8.jpg", "caption": FOX}]
    ),
    **{
        f"{start} and {end}": f"7.jpg\t{start} {HEN} {end}\n8.jpg\t{start} {FOX} {end}\n"
        for start, end in [
            ("<start>", "<end>"),
            ("startseq", "endseq"),
            ("[CLS]", "[SEP] [PAD]"),
            ("< s >", "</s>"),
            ("SOS", "EOS"),
            ("<|startoftext|>", "<|endoftext|>"),
            ("<anfang>", "<ende>"),
        ]
    },
}
SEVERAL = {
    "NumPy's list": table(("image", "captions"), *((n, str(np.array(t))) for n, t in TWO.items())),
    "Label Studio's CSV": table(
        ("caption", "captioning"),
        *((json.dumps({"text": t}), f"/data/local-files/?d=x/{n}") for n, t in TWO.items()),
    ),
    "Label Studio's JSON": records(task),
    "CVAT": f"<annotations>{''.join(cvat(n, t) for n, t in TWO.items())}</annotations>",
    "stems": json.dumps({name[0]: texts for name, texts in TWO.items()}),
    "TextCaps": json.dumps(
        {
            "data": [
                {
                    "image_id": n[0],
                    "image_path": f"train/{n}",
                    "caption_id": 1,
                    "caption_str": text,
                    "caption_tokens": text.split(),
                    "reference_strs": texts,
                }
                for n, texts in TWO.items()
                for text in texts
            ]
        }
    ),
}


@pytest.fixture
def read(tmp_path):
    """Gives the captions by the photo that each name finds."""

    def read(text, photos=("7.jpg", "8.jpg"), encoded_as="utf-8", **options):
        (path := tmp_path / "captions.dat").write_bytes(text.encode(encoded_as))
        index = NameIndex(("", name) for name in photos)
        found = read_captions([path], Reading(ReadingOptions(**options), index.matches))
        return {index.find(photo.name)[0][1]: photo.captions for photo in found}

    return read


@pytest.mark.parametrize("form", [*ONE_EACH, *SEVERAL])
def test_each_layout_gives_the_captions_of_a_clean_file(read, form):
    assert read((ONE_EACH | SEVERAL)[form]) == (TWO if form in SEVERAL else EXPECTED)


def test_a_damaged_layout_is_read_or_refused_with_its_name(tmp_path):
    @given(st.sampled_from(list((ONE_EACH | SEVERAL).values())), st.data())
    def check(text, data):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.text('{}[]<>",;: \t\r\n1#', max_size=3))
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :]
        (path := tmp_path / "captions.dat").write_bytes(text.encode())
        try:
            assert all(photo.name and all(photo.captions) for photo in read_captions([path]))
        except TpgnError as error:
            assert "captions.dat" in str(error)

    check()


def test_where_two_readings_fit_the_user_chooses(read):
    two = table(
        ("image", "Description", "Comments"), ("7.jpg", HEN, OWL), ("8.jpg", FOX, "It is too dark")
    )
    with pytest.raises(TpgnError, match=r"'Description' and 'Comments'.*`caption_column=NAME`"):
        read(two)
    assert read(two, caption_column="description") == read(two, caption_column="2") == EXPECTED
    with pytest.raises(TpgnError, match=r"no column 'en'.*Description"):
        read(two, caption_column="en")

    pairs = table(("source", "target", "prompt"), ("8.jpg", "7.jpg", HEN), ("7.jpg", "8.jpg", FOX))
    with pytest.raises(TpgnError, match="`photo_column=NAME`"):
        read(pairs)
    assert read(pairs, photo_column="target") == EXPECTED


@pytest.mark.parametrize("heading", ["folder", "animal"])
def test_a_second_column_tells_namesakes_apart(read, heading):
    text = table((heading, "file", "caption"), ("hens", "1.jpg", HEN), ("foxes", "1.jpg", FOX))
    expected = {"hens/1.jpg": [HEN], "foxes/1.jpg": [FOX]}
    assert read(text, list(expected)) == expected


def test_an_encoding_that_is_not_unicode_is_named_and_can_be_set(read, capsys):
    text = "image;caption\n7.jpg;Pies biegnie po łące\n"
    read(text, encoded_as="cp1250")
    assert "read as cp1252" in (said := capsys.readouterr().err) and "`encoding`" in said
    assert read(text, encoded_as="cp1250", encoding="cp1250") == {"7.jpg": ["Pies biegnie po łące"]}
    for encoding, message in [("ascii", "not in ascii"), ("polish", "is unknown")]:
        with pytest.raises(TpgnError, match=message):
            read(text, encoding=encoding)


def test_words_that_only_look_like_markers_stay(read):
    texts = ["Start of a race at the road's end", "<PERSON> waits at a bus stop"]
    assert read(table(("7.jpg", texts[0]), ("8.jpg", texts[1]))) == {
        "7.jpg": texts[:1],
        "8.jpg": texts[1:],
    }


def prepared(folder, captions, names, **options):
    np.savez(folder / "f.npz", **{name: [n, 1.0] for n, name in enumerate(names)})
    settings = {"features": folder / "f.npz", "min_count": 1, "val_share": 0, "test_share": 0}
    made = tpgn_tf.prepare(captions, folder / "data", **settings | options)
    with (folder / "data" / "left_out.tsv").open(newline="") as file:
        left_out = list(csv.DictReader(file, delimiter="\t"))
    return made, Dataset.open(folder / "data").photos, left_out


def test_prepare_says_what_it_took_and_lists_what_it_could_not(tmp_path, capsys):
    rows = ["image,caption,by", f"7.jpg,{HEN},Ann", "8.jpg,1,000 foxes,Bo", "=9.jpg,=2+3,Bo"]
    (path := tmp_path / "c.csv").write_text("\n".join([*rows, f"8.jpg,{OWL},Bo"]))
    _, _, left_out = prepared(tmp_path, path, EXPECTED)
    said = capsys.readouterr().err
    assert "photos from 'image', captions from 'caption'" in said and HEN in said
    assert "line 3: has 4 cells" in left_out[0]["detail"]
    assert (left_out[1]["photo"], left_out[1]["caption"]) == ("'=9.jpg", "'=2+3")


def test_captions_that_their_data_set_rejects_are_counted(tmp_path):
    notes = [
        {"caption": HEN},
        {"caption": "spam", "is_rejected": True},
        {"caption": "Too poor", "is_precanned": True},
    ]
    content = {
        "images": [{"id": 0, "file_name": "7.jpg"}],
        "annotations": [{"image_id": 0, **n} for n in notes],
    }
    (path := tmp_path / "c.json").write_text(json.dumps(content))
    made, photos, _ = prepared(tmp_path, path, ["7.jpg"])
    assert photos[0].captions == [HEN]
    assert made["left_out"] == ["rejected by its data set: 2 captions of 1 photo"]


def test_a_folder_of_sidecars(tmp_path):
    for name, text in {
        "7.jpg": "",
        "7.txt": f"{HEN}\n\n{OWL}\n",
        "8.jpg": "",
        "8.jpg.txt": FOX,
        "9.jpg": "",
        "README.txt": "My birds",
    }.items():
        (tmp_path / name).write_text(text)
    assert {photo.name: photo.captions for photo in read_captions([tmp_path])} == TWO


def test_hugging_faces_folders_are_the_splits(tmp_path):
    for split, text in [("train", HEN), ("test", FOX)]:
        (folder := tmp_path / "set" / split).mkdir(parents=True)
        (folder / "0.jpg").touch()
        (folder / "metadata.jsonl").write_text(json.dumps({"file_name": "0.jpg", "text": text}))
    for given_as in ([tmp_path / "set"], sorted(tmp_path.glob("set/*/metadata.jsonl"))):
        found = [(p.name, p.split, p.captions) for p in read_captions(given_as)]
        assert found == [("test/0.jpg", "test", [FOX]), ("train/0.jpg", "train", [HEN])]


def test_split_lists_match_as_photo_names_do_or_are_refused(tmp_path):
    (path := tmp_path / "c.csv").write_text(table(("7.jpg", HEN), ("8.jpg", FOX)))
    (tmp_path / "train.txt").write_text(".\\images\\7.JPG 3\n")
    (tmp_path / "valid.txt").write_text("8\n")
    assert [photo.split for photo in prepared(tmp_path, path, EXPECTED)[1]] == ["train", "val"]
    (tmp_path / "test.txt").write_text("other.jpg\n")
    with pytest.raises(TpgnError, match=r"test\.txt: none of its names"):
        prepared(tmp_path, path, EXPECTED)


def test_chinese_is_learned_by_character(tmp_path, capsys):
    (path := tmp_path / "c.json").write_text(json.dumps({"7.jpg": "一只猫在睡觉。"}))
    assert prepared(tmp_path, path, ["7.jpg"])[1][0].tokens == ["一 只 猫 在 睡 觉"]
    assert "split by character" in capsys.readouterr().err


@given(st.lists(st.text("=+-@'\"; a1\t,", max_size=8), min_size=2, max_size=4))
def test_a_row_runs_no_formula_and_reads_back_unchanged(cells):
    line = spreadsheet.row(cells)
    starts = [part for cell in next(csv.reader([line])) for part in cell.split(";")]
    assert not any(start.lstrip(' \t"').startswith(tuple("=+-@")) for start in starts)
    assert list(map(spreadsheet.unguarded, next(csv.reader([line])))) == cells
