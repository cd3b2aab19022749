import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpgn_tf.data.captions.reader import read_captions, read_captions_with_blanks
from tpgn_tf.errors import TpgnError
from tpgn_tf.text.cleaning import clean_caption

PHOTOS = {
    "a.jpg": ["A boat drifts by, empty.", "Two people outside a café"],
    "b 2.jpg": ['"Stop" is painted on the wall', 'A cat called "Tom"'],
}
ROWS = [(name, text) for name, texts in PHOTOS.items() for text in texts]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def as_coco(photos):
    images = [{"id": 7 + n, "file_name": name} for n, name in enumerate(photos)]
    notes = [{"image_id": 7 + n, "caption": t} for n, ts in enumerate(photos.values()) for t in ts]
    return json.dumps({"images": images, "annotations": notes}, indent=1)


def as_karpathy(photos, **extra):
    images = [
        {"filename": name, "sentences": [{"raw": t, "tokens": ["x"]} for t in texts], **extra}
        for name, texts in photos.items()
    ]
    return json.dumps({"images": images})


FORMS = {
    "coco": as_coco(PHOTOS),
    "karpathy": as_karpathy(PHOTOS),
    "karpathy with filepath": as_karpathy(PHOTOS, filepath="val2014"),
    "flickr": "".join(f"{name}#{n}\t{text}\n" for n, (name, text) in enumerate(ROWS)),
    "flickr from a spreadsheet": as_csv([(f"{n}#0", t) for n, t in ROWS], delimiter="\t"),
    "json lines": "\n\n".join(json.dumps({"file_name": n, "text": t}) for n, t in ROWS),
    "records": json.dumps([{"image": n, "caption": texts} for n, texts in PHOTOS.items()]),
    "wrapped records": json.dumps({"data": [{"Image": n, "Caption": t} for n, t in ROWS]}),
    "mapping": json.dumps(PHOTOS),
    "csv": as_csv([("image", "caption"), *ROWS]),
    "no header": as_csv(ROWS),
    "title and gaps": as_csv([("Trip", ""), (), ("File Name", "TEXT"), (), *ROWS], delimiter=";"),
    "foreign header": as_csv([("Bild", "Beschreibung"), *ROWS], delimiter=";"),
    "more columns": as_csv(
        [("id", "caption", "photo", "by")] + [(1, t, n, "A B") for n, t in ROWS]
    ),
    "header repeated": as_csv([("image", "caption"), *ROWS[:2], ("image", "caption"), *ROWS[2:]]),
    "numbered columns": as_csv(
        [("image", "caption_1", "caption_2")] + [(n, *texts) for n, texts in PHOTOS.items()]
    ),
    "lists in cells": as_csv([("raw", "filename")] + [(repr(ts), n) for n, ts in PHOTOS.items()]),
    "pipes": "image_name| comment_number| comment\n" + "".join(f"{n}| 0| {t}\n" for n, t in ROWS),
    "unquoted commas": "image,caption\n" + "".join(f"{n},{t}\n" for n, t in ROWS),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("captions") / "captions.dat"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return {photo.name: photo.captions for photo in read_captions([path])}

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_encoding_gives_the_same_captions(read, form):
    windows = FORMS[form].replace("\r\n", "\n").replace("\n", "\r\n")
    assert read(FORMS[form]) == PHOTOS
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        assert read(windows, encoding) == PHOTOS


@given(
    st.lists(st.text("ab ,;|\t\"'\n#", max_size=12).map("a dog {}".format), min_size=1, max_size=5),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_whatever_a_csv_writer_wrote(read, texts, separator, quoting):
    rows = [("image", "caption"), *((f"{n}.jpg", text) for n, text in enumerate(texts))]
    expected = {name: [clean_caption(text)] for name, text in rows[1:]}
    assert read(as_csv(rows, delimiter=separator, quoting=quoting)) == expected


@given(st.sampled_from(list(FORMS.values())), st.data())
def test_a_damaged_file_is_read_or_refused_with_its_name(read, text, data):
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 30))
    try:
        photos = read(text[:start] + data.draw(st.text('{}[]",:\t\n1#', max_size=3)) + text[end:])
    except TpgnError as error:
        assert "captions.dat" in str(error)
    else:
        assert photos and all(name and all(captions) for name, captions in photos.items())


@pytest.mark.parametrize("mark", [*"\r\t\v\f\x85\u2028\x00", "|||"])
def test_a_separator_inside_a_caption_is_a_space(read, mark):
    for start in ("a.jpg#0\tA pup\na.jpg#1\t", "image|caption\na.jpg|A pup\na.jpg|"):
        assert read(f"{start}A dog{mark}runs\n") == {"a.jpg": ["A pup", "A dog runs"]}


@given(st.text(st.characters() | st.sampled_from("|\n \ud800")))
def test_a_cleaned_caption_is_one_encodable_line(text):
    cleaned = clean_caption(text)
    assert len(cleaned.encode().decode().splitlines()) <= 1
    assert "|||" not in cleaned and clean_caption(cleaned) == cleaned


def test_a_stray_quote_does_not_swallow_rows(read):
    text = 'image,caption\na.jpg,"A dog\nb.jpg,A cat\nc.jpg,A nail of 9"\n'
    assert read(text) == {"a.jpg": ['"A dog'], "b.jpg": ["A cat"], "c.jpg": ['A nail of 9"']}


def test_an_extra_cell_joins_its_caption_unless_it_may_stand_alone(read, capsys):
    text = "image\tcaption\na.jpg\tA dog\tasleep\nb.jpg\tA cat\nc.jpg\tA hen\tA red hen pecks"
    assert read(text) == {"a.jpg": ["A dog asleep"], "b.jpg": ["A cat"]}
    said = capsys.readouterr().err
    assert "line 2: does not have 2 cells" in said and "line 4: has 3 cells" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no captions"),
        ("image,caption\n", "holds no captions"),
        ("Dear Ann,\nhow are you?\n", "no column names the photos"),
        ("a.jpg,A dog,Ein Hund\n", "column 2 and column 3"),
        ("image,caption\na.jpg,A dog\n,A cat\n", "line 3: names no photo"),
        ("image,caption\na.jpg,A dog\nthat runs\n", "line 3: names no photo"),
        ("image,caption,split\na.jpg,A dog,holdout\n", "line 2: 'holdout' is not a split"),
        ("image,caption,split\na.jpg,A dog,dev\na.jpg,A pup,test", "both val and test"),
        ("a.jpg#0\tA dog\nthat runs\n", "line 2: names no photo"),
        ('{"image": "a.jpg", "text": "A dog"}\n{"image": "b', "line 2, column 11"),
        ('{"image": "a.jpg", "text": 5}', "must be text"),
        ('{"a.jpg": "A dog", "a.jpg": "A pup"}', "'a.jpg' is repeated"),
        ("[" * 5000, "nested too deeply"),
        (as_coco(PHOTOS).replace('"image_id": 8', '"image_id": 4'), "has the id 4"),
        (
            '{"images": [{"id": 4}], "annotations": [{"image_id": 4, "bbox": []}]}',
            "no column holds",
        ),
        (as_coco(PHOTOS).replace('"id": 8', '"id": 7'), r"images\[1\]: has the id 7"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_place(read, text, message):
    with pytest.raises(TpgnError, match=message):
        read(text)


def test_ids_are_kept_unless_two_files_share_them(tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    first.write_text(as_coco(PHOTOS))
    second.write_text(as_coco({"c.jpg": ["A hen"]}))
    assert [photo.image_id for photo in read_captions([first])] == [7, 8]
    assert [photo.image_id for photo in read_captions([first, second])] == ["a.jpg", 8, "c.jpg"]


def test_karpathy_gives_cocos_id_and_tells_namesakes_apart(tmp_path):
    image = {"filename": "1.jpg", "split": "restval", "sentences": [{"tokens": ["a", "hen"]}]}
    images = [{**image, "filepath": f"year{n}", "imgid": n, "cocoid": 50 + n} for n in (1, 2)]
    (tmp_path / "k.json").write_text(json.dumps({"images": images}))
    photos = read_captions([tmp_path / "k.json"])
    assert [(p.name, p.image_id, p.split, p.captions) for p in photos] == [
        ("year1/1.jpg", 51, "restval", ["a hen"]),
        ("year2/1.jpg", 52, "restval", ["a hen"]),
    ]


def test_blank_captions_are_kept_only_on_request(tmp_path):
    (path := tmp_path / "c.csv").write_text("image,caption\na.jpg, \nb.jpg,A hen\nb.jpg\n")
    assert [p.captions for p in read_captions([path])] == [["A hen"]]
    assert [p.captions for p in read_captions_with_blanks([path])] == [[""], ["A hen", ""]]


def test_split_lists_beside_the_file(tmp_path):
    (path := tmp_path / "c.txt").write_text("".join(f"{n}.jpg#0\tA hen\n" for n in "abcd"))

    def splits():
        return [photo.split for photo in read_captions([path])]

    (tmp_path / "train.txt").write_text("notes on other photos\n")
    (tmp_path / "Flickr_8k.devImages.txt").write_text("b.jpg\r\n")
    (tmp_path / "test.txt").write_text("c\n")
    assert splits() == [None, "val", "test", None]
    (tmp_path / "Flickr_8k.trainImages.txt").write_text("a.jpg\n")
    assert splits() == ["train", "val", "test", "unlisted"]
    (tmp_path / "test.txt").write_text("c\na\n")
    with pytest.raises(TpgnError, match="line 2: a is also in the train list"):
        splits()
