"""Captions as other tools and other people lay them out."""

import csv
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tpgn_tf
from tests.data.test_captions import as_csv
from tpgn_tf import TpgnError
from tpgn_tf.data.captions.base import Reading, ReadingOptions
from tpgn_tf.data.captions.folder import caption_files
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.photo_names import NameIndex
from tpgn_tf.io import spreadsheet, text_files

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


def lines(make):
    return "\n".join(json.dumps(make(name, *texts)) for name, texts in EXPECTED.items())


def listed(make):
    return [make(name, *texts) for name, texts in EXPECTED.items()]


def parts(name, text):
    asked = [{"type": "image_url", "image_url": {"url": name}}, {"type": "text", "text": "Go on."}]
    turns = [("system", "Be brief and be kind"), ("user", asked), ("assistant", [{"text": text}])]
    turns += [("user", "Is it a wild one?"), ("assistant", "I cannot tell from here")]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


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
    "a chat with parts": lines(parts),
    "an instruction": lines(lambda n, t: {"img": n, "q": f"Describe photo number {n[0]}", "a": t}),
    "a constant prefix": lines(lambda n, t: {"image": n, "prefix": "caption en", "suffix": t}),
    "a key with a slash": lines(lambda n, t: {"image/key": n[0], "description": t}),
    "a nested photo": lines(lambda n, t: {"image": {"bytes": None, "path": n}, "text": t}),
    "a mapping a line": lines(lambda n, t: {n: t}),
    "pairs": json.dumps(listed(lambda n, t: [n, t])),
    "Localized Narratives": lines(
        lambda n, t: {
            "dataset_id": "open_images",
            "image_id": n[0],
            "caption": t,
            "timed_caption": [{"utterance": word, "start_time": 0.1} for word in t.split()],
            "traces": [[{"x": 0.1, "y": 0.2}]],
        }
    ),
    "a data set's server": json.dumps(
        {
            "features": [{"name": "file", "type": {"dtype": "string"}}],
            "rows": listed(lambda n, t: {"row_idx": 0, "row": {"file": n, "text": t}}),
        }
    ),
    "a frame's split form": json.dumps(
        {"columns": ["file", "text"], "index": [0, 1], "data": listed(lambda n, t: [n, t])}
    ),
    "records by number": json.dumps(dict(enumerate(listed(lambda n, t: {"file": n, "text": t})))),
    "albums": json.dumps(
        listed(lambda n, t: {"title": "Farm", "photos": [{"src": n, "description": t}]})
    ),
    "VIA": json.dumps(
        {
            "_via_settings": {"ui": {"size": 1}},
            "_via_img_metadata": dict(
                listed(lambda n, t: (f"{n}645", {"filename": n, "file_attributes": {"about": t}}))
            ),
        }
    ),
    "wrapped stems": json.dumps({"captions": dict(listed(lambda n, t: (n[0], t)))}),
    "a prediction beside": lines(lambda n, t: {"image": n, "text": t, "pred": OWL + n[0]}),
    "an album called a set": table(
        ("image", "caption", "set"), ("7.jpg", HEN, "holiday"), ("8.jpg", FOX, "train")
    ),
    "Markdown": f"| image | caption |\n|---|:--|\n| 7.jpg | {HEN} |\n| 8.jpg | {FOX} |\n",
    "a code fence": f"```json\n// from a chat\n{json.dumps(EXPECTED)}\n```",
    "bare chats": lines(lambda n, t: parts(n, t)["messages"]),
    "JSON in a cell": lines(lambda n, t: {"image": n, "truth": json.dumps({"parse": {"said": t}})}),
    "not available": table(*listed(lambda n, t: (n, t)), ("8.jpg", "#N/A")),
    "a colon": f"7.jpg: {HEN}\n8.jpg: {FOX}\n",
    "spaces after commas": f"image, caption\n7.jpg, {HEN}\n8.jpg, {FOX}\n",
    "a frame with no headings": table((0, 1), ("7.jpg", HEN), ("8.jpg", FOX)),
    "ids and then names": table((7, HEN), ("8.jpg", FOX)),
    "printed tokens": table(("image", "words"), *listed(lambda n, t: (n, str(t.split())))),
    "Florence's mapping": table(*listed(lambda n, t: (n, str({"<CAPTION>": t})))),
    "reasoning": table(
        ("7.jpg", f"<think>Be\nbrief</think> {HEN}"), ("8.jpg", f"So.</think>{FOX}")
    ),
    "an echoed prompt": table(*listed(lambda n, t: (n, f"USER: <image> Go. ASSISTANT: {t}</s>"))),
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
            ("</s><s>", "</s><pad><pad>"),
            ("[START]", "[STOP]"),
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
    "the first and all": records(lambda n, ts: {"image": n, "caption": ts[0], "captions": ts}),
    "kohya": json.dumps(
        {
            "v": "1.0",
            "images": {f"/d/{n}": {"caption": t, "tags": ["a, b, c"]} for n, t in TWO.items()},
        }
    ),
    "pycocoevalcap": json.dumps({n[0]: [{"caption": t} for t in ts] for n, ts in TWO.items()}),
    "Visual Genome": records(
        lambda n, ts: {"id": n[0], "regions": [{"image_id": n[0], "x": 1, "phrase": t} for t in ts]}
    ),
    "nocaps": json.dumps(
        {
            "licenses": [{"id": 0, "name": "Free for any use", "url": "https://a.example/terms"}],
            "images": [
                {"id": 9 - int(n[0]), "file_name": n, "coco_url": f"https://a.example/{n}"}
                for n in TWO
            ],
            "annotations": [
                {"image_id": 9 - int(n[0]), "id": 7, "caption": t} for n in TWO for t in TWO[n]
            ],
        }
    ),
    **{
        f"joined by {joint!r}": table(
            ("image", "references"), *((n, joint.join(t)) for n, t in TWO.items())
        )
        for joint in (" | ", "|||", " <sep> ")
    },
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


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (
            lines(lambda n, t: {"image": n, "en": {"caption": t}, "de": {"caption": OWL + n[0]}}),
            "en",
        ),
        (json.dumps({"de": dict.fromkeys(EXPECTED, OWL) | {"7.jpg": FOX}, "en": EXPECTED}), "en"),
        (
            table(("image", "Caption (de)", "Caption (en)"), *listed(lambda n, t: (n, OWL, t))),
            "Caption (en)",
        ),
        (
            json.dumps(
                {
                    "images": [{"id": n[0], "file_name": n} for n in EXPECTED],
                    "annotations": listed(
                        lambda n, t: {"image_id": n[0], "long": f"{t} today", "short": t}
                    ),
                }
            ),
            "short",
        ),
    ],
    ids=["nested", "two mappings", "remarks", "COCO"],
)
def test_the_flag_settles_two_texts_in_any_layout(read, text, column):
    with pytest.raises(TpgnError, match="could each be the captions"):
        read(text)
    assert read(text, caption_column=column) == EXPECTED


def test_a_short_first_row_is_no_header(read):
    assert read(table((7, "hen"), (8, FOX))) == {"7.jpg": ["hen"], "8.jpg": [FOX]}


@pytest.mark.parametrize("wrap", [str, lambda t: {"caption": t}, lambda t: [{"caption": t}]])
def test_a_mapping_loses_no_photo_whatever_it_is_called(read, wrap):
    said = {"train": HEN, "img_1": FOX, "owl": OWL}
    text = json.dumps({name: wrap(caption) for name, caption in said.items()})
    assert read(text, list(said)) == {name: [caption] for name, caption in said.items()}


def test_a_question_is_never_taken_for_a_caption(read):
    text = lines(lambda n, t: {"image": n, "prefix": f"Is it {t}?", "suffix": t.split()[1]})
    with pytest.raises(TpgnError, match=r"`caption_column=NAME`.*prefix.*suffix"):
        read(text)
    assert read(text, caption_column="suffix")["7.jpg"] == ["hen"]


@pytest.mark.parametrize("joint", ["; ", "\n"])
def test_other_joints_count_only_where_most_cells_have_them(read, joint):
    rows = [("image", "captions"), ("7.jpg", HEN + joint + OWL), ("8.jpg", FOX)]
    assert len(read(table(*rows))["7.jpg"]) == 1
    assert read(table(*rows[:2], ("8.jpg", FOX + joint + OWL)))["7.jpg"] == [HEN, OWL]


@pytest.mark.parametrize("heading", ["folder", "animal"])
def test_a_second_column_tells_namesakes_apart(read, heading):
    text = table((heading, "file", "caption"), ("hens", "1.jpg", HEN), ("foxes", "1.jpg", FOX))
    expected = {"hens/1.jpg": [HEN], "foxes/1.jpg": [FOX]}
    assert read(text, list(expected)) == expected


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1250", "Pies biegnie po łące"),
        ("cp1251", "Собака бежит по пляжу"),
        ("cp1252", "Ein Hund läuft über die Straße"),
        ("cp1252", "A child hits a piñata with a stick while the others are watching"),
        ("shift_jis", "犬が浜辺を走っている"),
        ("gbk", "一只灰色的猫睡在椅子上"),
    ],
)
def test_a_legacy_encoding_is_detected(read, encoding, caption):
    assert read(f"image;caption\n7.jpg;{caption}\n", encoded_as=encoding) == {"7.jpg": [caption]}


@given(st.text() | st.sampled_from(["BMW at a stop", "ID3", "+AGEAYg- ~{<:Ky~}", "a\x1b$B0!"]))
def test_valid_utf8_is_never_misread(tmp_path_factory, text):
    text = text.replace("\0", "").replace("\ufeff", "")  # With NULs it may as well be UTF-16.
    (path := tmp_path_factory.getbasetemp() / "utf8.txt").write_bytes(text.encode())
    assert text_files.read_text(path) == text


def test_gzip_is_read_within_the_limit_and_an_archive_is_called_one(tmp_path, monkeypatch):
    packed = gzip.compress(f"7.jpg\t{HEN}\n".encode() * 100)
    (path := tmp_path / "c.tsv.gz").write_bytes(packed)
    assert read_captions([path])[0].captions == [HEN] * 100
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 1000)
    for name, content, message in [
        ("c.tsv.gz", packed, "over the limit"),
        ("c.tsv.gz", packed[:20], "cut short"),
        ("shard.tar.gz", packed, "an archive. Unpack it"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(TpgnError, match=message):
            read_captions([tmp_path / name])


def test_an_encoding_can_be_named(read):
    text = "image;caption\n7.jpg;Pies biegnie po łące\n"
    assert read(text, encoded_as="cp852", encoding="cp852") == {"7.jpg": ["Pies biegnie po łące"]}
    for encoding, message in [("ascii", "not text in ascii"), ("polish", "is unknown")]:
        with pytest.raises(TpgnError, match=message):
            read(text, encoding=encoding)


@pytest.mark.parametrize(
    "text",
    ["Start of a race at the road's end", "<PERSON> waits", "It reads [STOP]", "It reads <END>"],
)
def test_words_that_only_look_like_markers_stay(read, text):
    assert read(table(("7.jpg", text), ("8.jpg", FOX))) == {"7.jpg": [text], "8.jpg": [FOX]}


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
    assert "line 3: has 4 cells" in left_out[1]["detail"]
    assert (left_out[0]["photo"], left_out[0]["caption"]) == ("'=9.jpg", "'=2+3")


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


def test_json_sidecars_and_which_file_is_read(tmp_path):
    takeout = {"title": "7.jpg", "description": HEN, "time": {"formatted": "3 Sep 2020, 1:26 PM"}}
    for name, text in {
        **dict.fromkeys(["7.jpg", "7(1).jpg", "8.JPG", "9.jpg"], ""),
        "7.jpg.supplemental-metadata.json": json.dumps(takeout),
        "7.jpg.supplemental-metadata(1).json": json.dumps(takeout | {"description": OWL}),
        "8.txt": "fox, wet, outdoors",
        "8.CAPTION": f"<think>\nBe brief.\n</think>\n\n{FOX}",
        "9.json": json.dumps(takeout | {"description": ""}),
        "metadata.json": json.dumps({"title": "Farm", "description": "All of our animals"}),
    }.items():
        (tmp_path / name).write_text(text)
    found = {photo.name: photo.captions for photo in read_captions([tmp_path])}
    assert found == {"7.jpg": [HEN], "7(1).jpg": [OWL], "8.JPG": [FOX]}
    beside = caption_files([tmp_path / "8.JPG", tmp_path / "9.jpg", tmp_path / "gone/1.jpg"])
    assert beside == {tmp_path / "8.JPG": [tmp_path / "8.CAPTION", tmp_path / "8.txt"]}


@pytest.mark.parametrize("form", ["birds_{}.jsonl", "{}/birds.csv", "birds{}2017.json"])
def test_the_names_of_several_files_give_their_splits(tmp_path, form):
    paths = [tmp_path / form.format(split) for split in ("Test", "Train", "Valid")]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        record = json.dumps({"file": f"{number}.jpg", "text": HEN})
        path.write_text(f"{number}.jpg,{HEN}" if path.suffix == ".csv" else record)
    for given_as in (paths, [tmp_path]):
        assert [photo.split for photo in read_captions(given_as)] == ["test", "train", "val"]
    assert read_captions(paths[:1])[0].split is None


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"train": {"hen": [HEN]}, "test": {"fox": [FOX]}}),
        json.dumps({"train": ["7.jpg"], "test": ["8.jpg"], "captions": EXPECTED}),
        table(("file", "caption", "is_train"), ("7.jpg", HEN, 1), ("8.jpg", FOX, 0)),
        table(("file", "caption", "mode"), ("7.jpg", HEN, "Training"), ("8.jpg", FOX, "test")),
    ],
)
def test_other_ways_to_give_splits(tmp_path, text):
    (path := tmp_path / "c.dat").write_text(text)
    found = [(photo.split, *photo.captions) for photo in read_captions([path])]
    assert found == [("train", HEN), ("test", FOX)]


def test_records_under_their_split_and_with_two_photos(tmp_path):
    test = [{"id": "s2", "report": FOX, "image_path": ["8.jpg", "9.jpg"]}]
    content = {"train": [{"id": "s1", "report": HEN, "image_path": ["7.jpg"]}], "test": test}
    (path := tmp_path / "c.json").write_text(json.dumps(content))
    found = [(photo.name, photo.split, *photo.captions) for photo in read_captions([path])]
    assert found == [("7.jpg", "train", HEN), ("8.jpg", "test", FOX), ("9.jpg", "test", FOX)]


@pytest.mark.parametrize(
    "text", [f"{HEN}\n{FOX}\n", table(("uid", "image", "findings"), (1, "Front view", HEN))]
)
def test_captions_whose_names_are_in_another_file_are_refused_with_a_row(tmp_path, text):
    (path := tmp_path / "c.csv").write_text(text)
    with pytest.raises(TpgnError, match=f"no column names the photos.*{HEN}"):
        prepared(tmp_path, path, EXPECTED)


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
