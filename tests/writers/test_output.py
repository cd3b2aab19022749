"""A file of captions is continued, whatever a person or a spreadsheet has done to it since."""

import csv
import io
import json
import os
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st

from tpgn_tf import Caption, TpgnError
from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.evaluation.results import Results
from tpgn_tf.writers.caption_files import KINDS, Table, kind_of
from tpgn_tf.writers.output import Output
from tpgn_tf.writers.rows import Source, captions_of, rows_of

SOURCE = Source("mine", "beam_size=5 weights=12345e78")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one/a.jpg", "one/b.jpg", "two/a.jpg", "two/é.jpg", "two/犬.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


def run(path, *images, source=SOURCE, overwrite=False, finish=True):
    """Does as `tpgn caption` does, and gives the photos that it had to caption."""
    output = Output(Path(path), source, images, overwrite)
    new = [image for image in images if not output.rows(image)]
    for image in new:
        output.add(image, rows_of(image, [Caption("a dog", -1.5, confidence=0.25)], source))
    if finish:
        output.finish()
    return new


def saved(path, column="image"):
    return [row.get(column, "") for row in kind_of(Path(path))(Path(path)).rows]


@pytest.mark.parametrize("ending", KINDS)
@pytest.mark.parametrize("tree", [None, "(ROOT (NP (DT a) (NN hen) (VBZ sits)))"])
def test_prepare_and_evaluate_read_whatever_is_written(ending, tree):
    said = {"trip/=1+1.jpg": '=2, "é"; -5 degrees', "trip/b.jpg": "a hen sits on a fence"}
    output = Output(path := Path(f"one/out{ending}"), SOURCE, said)
    for name, text in said.items():
        ranks = range(1 if ending == ".json" else 2)
        captions = [Caption(text + " too" * rank, -1.5, (), tree) for rank in ranks]
        output.add(name, rows_of(name, captions, SOURCE, tags=[("sea lion", 0.12), ("hen", -0.5)]))
    for name in (withheld := [f"trip/{number}.jpg" for number in range(5)]):
        output.add(name, rows_of(name, [Caption("a cat", -9.0, confidence=0.1)], SOURCE, 0.5))
    output.finish()
    assert {photo.name: photo.captions[0] for photo in read_captions([path])} == said
    said |= dict.fromkeys(withheld, "")
    wanted = [CaptionedPhoto(name[5:], number, None, []) for number, name in enumerate(said)]
    assert Results(path).of(wanted) == dict(enumerate(said.values()))
    assert saved(path, "tags")[0] == [["sea lion", 0.12], ["hen", -0.5]]


@pytest.mark.parametrize("ending", KINDS)
def test_corrections_outlive_other_folders_and_only_overwrite_replaces_them(ending):
    run(path := Path(f"all{ending}"), "one/a.jpg", "one/b.jpg")
    path.write_bytes(corrected := path.read_bytes().replace(b"a dog", b"Rex", 1))
    assert run(path, "one/a.jpg") == [] and path.read_bytes() == corrected
    assert run(path, "two/a.jpg", "one/a.jpg") == ["two/a.jpg"]
    assert saved(path, "caption") == ["Rex", "a dog", "a dog"]
    assert saved(path, "model") == ["mine"] * 3
    for other in (SOURCE._replace(model="yours"), SOURCE._replace(options="weights=12345e78")):
        with pytest.raises(TpgnError, match=r"has captions by mine \(beam_size=5"):
            run(path, "two/é.jpg", source=other)
    run(path, overwrite=True)
    assert len(saved(path)) == 3
    run(path, "one/a.jpg", source=other, overwrite=True)
    assert saved(path, "caption") == ["a dog"] and sorted(os.listdir()) == [path.name, "one", "two"]


@pytest.mark.parametrize(
    ("encoding", "separator", "newline", "title"),
    [
        ("cp1252", ";", "\r\n", ""),
        ("utf-16", "\t", "\r\n", ""),
        ("utf-8", ",", "\n", "Holiday photos\n\n"),
        ("utf-8-sig", ";", "\r", "sep=;\r"),
    ],
)
def test_a_table_that_a_spreadsheet_saved_keeps_its_form(encoding, separator, newline, title):
    number = "-1,5" if separator == ";" else "-1.5"
    words = "Le café près de l'église, où Zoé a dîné;\nen été"
    table = [
        ["Checked by", "Caption", "image", "log_prob", "confidence", "options", "model"],
        ["=A1", words, "one/a.jpg", number, "", SOURCE.options, "mine"],
    ]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=newline).writerows(table)
    (path := Path("all.csv")).write_bytes(before := (title + text.getvalue()).encode(encoding))

    assert run(path, "one/a.jpg", "two/é.jpg") == ["two/é.jpg"]
    quarter = "0,25" if separator == ";" else "0.25"
    line = separator.join(["", "a dog", "two/é.jpg", number, quarter, *table[1][-2:]]) + newline
    assert path.read_bytes().decode(encoding) == before.decode(encoding) + line
    assert run(path, "two/é.jpg", "two/犬.jpg") == ["two/犬.jpg"]  # Windows-1252 lacks it.
    assert run(path, "two/犬.jpg") == [] and saved(path, "caption") == [words, "a dog", "a dog"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("old.csv", "\ufeffimage,caption,log_prob,confidence\none/a.jpg,Rex,-2.5,0.5,my note"),
        ("old.csv", 'caption, image, log_prob\nRex, "one/a.jpg", -2.5\n'),
        ("old.jsonl", '{"image": "one/a.jpg", "caption": "Rex", "log_prob": -2.5}'),
        ("old.json", '[{"image_id": "one/a.jpg", "caption": "Rex", "file_name": "one/a.jpg"}]'),
    ],
)
def test_a_file_whose_rows_name_no_model_is_continued(name, text):
    (path := Path("two", name)).write_text(text, "utf-8")
    assert run(path, "one/a.jpg", "one/b.jpg") == ["one/b.jpg"]
    assert run(path, "one/a.jpg", "one/b.jpg") == []
    assert saved(path, "caption") == ["Rex", "a dog"] and saved(path, "model") == ["", "mine"]
    assert ("my note" in path.read_text("utf-8")) == ("my note" in text)


def test_a_journal_of_version_1_is_finished_by_its_own_model_alone():
    status, head = os.stat("one/a.jpg"), {"beam_size": 5, "model": ["runs/mine"], "trained": [1]}
    key = f"{status.st_size} {status.st_mtime_ns} {Path('one/a.jpg').absolute()}"
    lines = [head, [key, [["a hen", -1.0, ["a", "hen"], None, 0.5]]]]
    Path("all.csv.unfinished").write_text("\n".join(map(json.dumps, lines)))
    for other in (SOURCE._replace(model="yours"), SOURCE._replace(options="weights=12345e78")):
        with pytest.raises(TpgnError, match=r"unfinished: has captions by mine \(beam_size=5\)"):
            run("all.csv", "one/a.jpg", source=other)
    assert run("all.csv", "one/a.jpg", "one/b.jpg") == ["one/b.jpg"]
    assert saved("all.csv", "caption") == ["a hen", "a dog"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.json", b'[{"caption": "Maja", "image": "1.jpg", "image_id": "1"}]', "no file of gen"),
        ("x.json", b'{"annotations": []}', "no file of generated"),
        ("x.jsonl", b'{"image": "1.jpg", "caption": "Maja"}\n', "no file of generated"),
        ("x.csv", b"image,caption\n1.jpg,Maja\n", "no file of generated"),
        ("x.csv", bytes(range(256)), "no file of generated"),
        ("x.csv", b'image,caption,log_prob\na,b,1\nc,"d,1\ne,f,1\n', "line 3: cannot be read"),
        ("x.jsonl", b'{"image": "a", "caption": "b", "log_prob": 1}\n{"ima', "line 2: cannot be"),
        ("x.csv.unfinished", b"my draft", "other settings"),
    ],
)
def test_a_persons_own_file_or_a_damaged_one_is_refused(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(TpgnError, match=cause):
        run(name.removesuffix(".unfinished"), "one/a.jpg")
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("ending", KINDS)
def test_a_photo_is_known_by_any_path_and_no_two_share_a_name(ending, tmp_path):
    path = tmp_path / f"all{ending}"
    Path("link").symlink_to("one")
    os.chdir("one")
    run(path, "a.jpg")
    os.chdir("../two")
    assert run(path, "a.jpg", "../one/a.jpg") == ["a.jpg"]
    os.chdir(tmp_path)
    assert run(path, "link/a.jpg", str(tmp_path / "two/a.jpg"), "two/../one/a.jpg") == []
    assert saved(path) == ["a.jpg", "../two/a.jpg"]

    Path("one").rename("unmounted")
    os.chdir("unmounted")
    assert run(path, "a.jpg") == ["a.jpg"]


def test_a_file_that_was_moved_still_knows_its_photos():
    run("all.csv", "one/a.jpg")
    Path("all.csv").rename("two/all.csv")
    assert run("two/all.csv", "one/a.jpg", "one/b.jpg") == ["one/b.jpg"]
    assert run("two/all.csv", "one/a.jpg", "one/b.jpg") == []


def test_a_stopped_run_loses_nothing_though_a_folder_is_missing_and_a_photo_changed():
    run("all.csv", "one/a.jpg", "one/b.jpg", "two/a.jpg", finish=False)
    with pytest.raises(TpgnError, match="other settings"):
        run("all.csv", "one/a.jpg", source=SOURCE._replace(model="yours"))
    Path("one/b.jpg").write_text("retouched")
    Path("two").rename("away")
    assert run("all.csv", "one/a.jpg", "one/b.jpg") == ["one/b.jpg"]
    assert saved("all.csv") == ["one/a.jpg", "one/b.jpg", "two/a.jpg"]


def test_a_correction_during_the_run_and_a_kill_just_after_the_write_are_harmless():
    run(path := Path("all.csv"), "one/a.jpg")
    output = Output(path, SOURCE, ["one/b.jpg"])
    output.add("one/b.jpg", rows_of("one/b.jpg", [Caption("a hen", -1.0)], SOURCE))
    path.write_bytes(path.read_bytes().replace(b"a dog", b"Rex"))
    journal = output.journal.path.read_bytes()
    output.finish()
    output.journal.path.write_bytes(journal)
    assert run(path, "one/b.jpg") == [] and saved(path, "caption") == ["Rex", "a hen"]


def test_cocos_photos_go_by_number():
    run("all.json", "x/000000000042.jpg")
    run("all.json", "y/000000000042.jpg")
    run("all.json", "x/COCO_val2014_000000000007.jpg")
    assert saved("all.json", "image_id") == [42, "y/000000000042.jpg", 7]


def test_a_withheld_photo_keeps_one_row_and_a_correction_drops_the_tree():
    tree = "(ROOT (NP (DT a) (NN hen)))"
    made = [Caption("a hen", -1.0, (), tree, 0.2), Caption("a fox", -2.0, confidence=0.3)]
    [row] = rows_of("a.jpg", made, SOURCE, min_confidence=0.5)
    assert (row["caption"], row["withheld"]) == ("", "its confidence, 0.3, is below 0.5")
    [row] = rows_of("a.jpg", made[:1], SOURCE)
    assert [c.tree for c in captions_of([row, row | {"caption": "Berta"}])] == [tree, None]


TEXTS = st.text(st.sampled_from(" \t\r\n,;|\"'=-@aé犬\x1b\x85\u2028"), min_size=1, max_size=6)


@hypothesis.settings(suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([0, 2])), max_size=4))
def test_a_table_gives_back_any_text_that_was_added_run_by_run(entries):
    (path := Path("any.csv")).unlink(missing_ok=True)
    added = []
    for image, text, min_confidence in entries:
        added += rows_of(image, [Caption(text, -1.0)], SOURCE, min_confidence)
        Table(path).add(added[-1:])
    assert [{"withheld": ""} | row for row in Table(path).rows] == [
        {"withheld": ""} | row for row in added
    ]
