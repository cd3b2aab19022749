"""`caption --output` and `--sidecars`, a run that is stopped, and a disk that is full."""

import csv
import errno
import json
import os
import resource
import signal

import pytest

from tests import photo_model
from tpgn_tf import Caption, TpgnError
from tpgn_tf.data.captions.entry import CaptionedPhoto
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.evaluation.results import Results
from tpgn_tf.io import files
from tpgn_tf.writers import caption_files
from tpgn_tf.writers.saving import Saving

SAID = {"trip/=1+1.jpg": '=2, "é"; -5 degrees', "trip/b.jpg": "a hen sits on a fence"}


@pytest.mark.parametrize("ending", caption_files.KINDS)
@pytest.mark.parametrize("tree", [None, "(ROOT (NP (DT a) (NN hen) (VBZ sits)))"])
def test_whatever_is_written_reads_back(tmp_path, ending, tree):
    path, ranks = tmp_path / f"out{ending}", 1 if ending == ".json" else 2
    records = [
        caption_files.record(name, Caption(text + " too" * rank, -1.5, (), tree))
        for name, text in SAID.items()
        for rank in range(ranks)
    ]
    caption_files.write(path, records)
    caption_files.require_writable(path, 1, [])
    assert {photo.name: photo.captions[0] for photo in read_captions([path])} == SAID
    photos = [CaptionedPhoto(name[5:], number, None, []) for number, name in enumerate(SAID)]
    assert Results(path).of(photos) == dict(enumerate(SAID.values()))


def test_cocos_photos_go_by_number_and_a_users_table_is_not_replaced(tmp_path):
    path = tmp_path / "out.json"
    caption_files.write(path, [caption_files.record("x/000000000042.jpg", Caption("a", 0))])
    assert json.loads(path.read_text())[0]["image_id"] == 42
    (path := tmp_path / "mine.csv").write_text("image,caption\na.jpg,A hen\n")
    with pytest.raises(TpgnError, match="would overwrite"):
        caption_files.require_writable(path, 1, [])


def test_a_stopped_run_goes_on_and_sidecars_are_kept(tpgn, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    photos = [folder / name for name in ("a.jpg", "b.jpg", "b.png", "c.jpg")]
    for seed, photo in enumerate(photos):
        photo_model.picture(seed).save(photo)
    (folder / "c.txt").write_text("my own words")
    model, output = photo_model.save(tmp_path / "model"), tmp_path / "out.csv"
    settings = {"model": [str(model)], "trained": [(model / "model.npz").stat().st_mtime_ns]}
    stopped, earlier = Saving(photos, output, False, False, settings), [Caption("earlier", -1)]
    for photo in photos[:2]:
        stopped.add(str(photo), photo, earlier, earlier)
    with (tmp_path / "out.csv.unfinished").open("a") as journal:
        journal.write('\n["cut sho')
    photo_model.picture(9, (70, 50)).save(photos[1])
    assert not Saving(photos, output, False, False, {"model": "other"}).done_before(photos)

    said = tpgn("caption", f"--model={model}", f"--output={output}", "--sidecars", folder).stderr
    with output.open(encoding="utf-8-sig", newline="") as file:
        captions = [row["caption"] for row in csv.DictReader(file)]
    assert "did 1 of" in said and "Kept 1" in said and not list(tmp_path.glob("*.unfinished"))
    assert [caption == "earlier" for caption in captions] == [True, False, False, False]
    assert [p.captions[0] for p in read_captions([folder])] == [*captions[:3], "my own words"]

    tpgn("caption", f"--model={model}", "--overwrite_sidecars", photos[3])
    assert (folder / "c.txt").read_text() == captions[3] + "\n"


def test_a_full_disk_is_named_and_leaves_nothing_behind(tpgn, tmp_path):
    def small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    flags = [f"--model={photo_model.save(tmp_path / 'model')}", f"--export_dir={tmp_path / 'out'}"]
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    said = tpgn("export", *flags, status=1, env=env, preexec_fn=small_files_only).stderr
    assert f"{tmp_path / 'out'}: File too large. Make room" in said
    assert not list((tmp_path / "out").glob("*partial"))


def test_a_failed_write_names_its_file(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space left.*page\.html"),
        files.atomic_writer(tmp_path / "page.html"),
    ):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not list(tmp_path.iterdir())


def test_what_a_killed_writer_left_is_cleared_and_a_living_ones_is_not(tmp_path):
    (tmp_path / ".page.html.0badcafe.partial").touch()
    with files.atomic_writer(tmp_path / "slow.html", sweep=False):
        for partial in tmp_path.iterdir():
            os.utime(partial, (0, 0))
        files.write_text(tmp_path / "page.html", "done")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["page.html", "slow.html"]
