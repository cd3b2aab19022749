import shutil

import numpy as np
import pytest
from PIL import Image

from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.feature_sources import ComputedFeatures
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.data.preparation import Recipe, prepare
from tpgn_tf.data.splits import Splitter
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.vision.photo_reader import read_photo


class Workspace:
    """Photos of one colour each, and a backbone that gives that colour."""

    def __init__(self, root):
        self.images, self.folder = root / "images", root / "data"
        self.images.mkdir()
        self.computed, self.starts = [], 0

    def photo(self, red, *captions, split=None):
        Image.new("RGB", (2, 2), (red, 0, 0)).save(self.images / f"{red}.png")
        return CaptionedPhoto(f"{red}.png", red, split, list(captions) or ["A red square."])

    def extract(self, paths):
        self.starts += 1
        for path in paths:
            self.computed.append(path.name)
            try:
                yield np.asarray(read_photo(path), np.float32)[0, 0]
            except TpgnError as error:
                yield error

    def prepare(self, photos, extract=None, **options):
        index, options = PhotoIndex([self.images]), {"splitter": Splitter(0, 0), **options}
        source = ComputedFeatures(index, BackboneSpec("colour"), extract or self.extract)
        prepare(photos, source, self.folder, Recipe(**{"min_count": 1, **options}))
        return Dataset.open(self.folder)


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


def reds(dataset):
    return dataset.features_of(dataset.photos)[:, 0].tolist()


def test_a_stopped_run_keeps_its_features(space):
    photos = [space.photo(red) for red in range(100)]

    def interrupted(paths):
        yield from space.extract(paths[:70])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        space.prepare(photos, interrupted)
    space.computed.clear()
    assert reds(space.prepare(photos)) == list(range(100))
    assert space.computed == [f"{red}.png" for red in range(64, 100)]


def test_only_an_edited_photo_is_computed_again(space):
    photos = [space.photo(1), space.photo(2)]
    space.prepare(photos)
    Image.new("RGB", (2, 2), (9, 0, 0)).save(space.images / "2.png")
    assert reds(space.prepare(photos)) == [1, 9]
    assert space.computed == ["1.png", "2.png", "2.png"]


def test_what_is_left_out_is_listed(space, capsys, monkeypatch):
    monkeypatch.setattr(progress, "failed", False)
    photos = [space.photo(1, "A fox", "", "very " * 101, "so " * 100), space.photo(2, "A yak")]
    photos += [space.photo(3), space.photo(4), space.photo(5, split="unlisted")]
    (space.images / "2.png").write_bytes(b"")
    (space.images / "3.png").unlink()
    for _ in range(2):
        dataset = space.prepare(photos)
    assert space.starts == 1
    assert reds(dataset) == [1, 4] and len(dataset.photos[0].captions) == 2
    assert dataset.photos[0].path == str(space.images / "1.png")
    assert "yak" not in dataset.vocabulary.words
    rows = (space.folder / "left_out.tsv").read_text().splitlines()[1:]
    assert sorted(row.split("\t")[:2] for row in rows) == [
        ["blank", "1.png"],
        ["in no split list", "5.png"],
        ["over 100 words", "1.png"],
        ["photo broken", "2.png"],
        ["photo missing", "3.png"],
    ]
    assert "2.png: the file is empty" in capsys.readouterr().err and progress.failed


def test_most_photos_missing_or_broken_is_an_error(space):
    photos = [space.photo(red) for red in range(3)]
    for name in ("1.png", "2.png"):
        (space.images / name).write_text(name)
    with pytest.raises(TpgnError, match=r"2 of 3 photos .* cannot be read"):
        space.prepare(photos)
    for name in ("1.png", "2.png"):
        (space.images / name).unlink()
    with pytest.raises(TpgnError, match=r"2 of 3 photos, such as 1\.png, were not found"):
        space.prepare(photos)


def test_features_that_are_not_finite_name_the_photo(space):
    with pytest.raises(TpgnError, match=r"2\.png: .* NaN"):
        space.prepare([space.photo(1), space.photo(2)], lambda _: np.array([[1], [np.inf]]))


def test_two_spellings_of_a_name_are_one_photo(space):
    photos = [space.photo(1, "A fox"), CaptionedPhoto("images\\1.PNG", "x", None, ["A cub"])]
    assert [photo.tokens for photo in space.prepare(photos).photos] == [["a fox", "a cub"]]


def test_restval_trains_unless_dropped_and_only_training_words_count(space):
    splits = ["train", "restval", "val", "test"]
    photos = [space.photo(red, split, split=split) for red, split in enumerate(splits)]
    assert space.prepare(photos).vocabulary.words == ("restval", "train")
    assert reds(space.prepare(photos, keep_restval=False)) == [0, 2, 3]


def test_drawn_splits_stay_when_photos_are_added(space):
    photos = [space.photo(red) for red in range(60)]

    def splits(photos, seed=0):
        dataset = space.prepare(photos, splitter=Splitter(0.3, 0.2, seed))
        return [photo.split for photo in dataset.photos]

    drawn = splits(photos)
    assert splits(photos[20:]) == drawn[20:] != splits(photos[20:], seed=1)
    for photo in photos:
        photo.split = "train"
    assert splits(photos) == [split.replace("test", "train") for split in drawn]
    photos[0].split = "val"
    assert splits(photos) == ["val"] + 59 * ["train"]


def test_splits_have_their_shares():
    drawn = [Splitter(0.1, 0.3).draw(f"{number}.jpg") for number in range(4000)]
    shares = [drawn.count(split) / 4000 for split in ("val", "test")]
    assert shares == pytest.approx([0.1, 0.3], abs=0.02)


def test_too_little_data_names_the_flag_before_any_features(space, capsys):
    with pytest.raises(TpgnError, match="`min_count`"):
        space.prepare([space.photo(1)], min_count=2)
    with pytest.raises(TpgnError, match="`val_share`"):
        space.prepare([space.photo(1, split="test")])
    assert not space.starts
    space.prepare([space.photo(1, "a a b")], min_count=2, splitter=Splitter(1e-9, 0))
    warnings = capsys.readouterr().err
    assert "Raise `val_share`" in warnings and "33% of the training text" in warnings


def test_copies_of_a_photo_share_a_split(space):
    photos = [space.photo(red) for red in range(40)]
    for red in range(40):
        shutil.copy(space.images / f"{red}.png", space.images / f"copy{red}.png")
        photos.append(CaptionedPhoto(f"copy{red}.png", 40 + red, None, ["A twin"]))
    splits = [photo.split for photo in space.prepare(photos, splitter=Splitter(0.3, 0.3)).photos]
    assert splits[:40] == splits[40:] and len(set(splits)) == 3

    photos[0].split, photos[40].split, photos[41].split = "train", "test", "test"
    dataset = space.prepare([*photos[:3], *photos[40:42]])
    assert {photo.name: photo.split for photo in dataset.photos} == {
        **dict.fromkeys(["1.png", "copy0.png", "copy1.png"], "test"),
        "2.png": "train",
    }
    assert "copy of a test photo\t0.png" in (space.folder / "left_out.tsv").read_text()


@pytest.mark.parametrize(("other", "split"), [("test", "test"), ("bus", "train")])
def test_the_photos_folders_give_their_splits(space, other, split):
    photos = [space.photo(1), space.photo(2)]
    for photo, folder in zip(photos, ["train", other], strict=True):
        (space.images / folder).mkdir()
        (space.images / photo.name).rename(space.images / folder / photo.name)
    assert [photo.split for photo in space.prepare(photos).photos] == ["train", split]


def test_a_second_writer_is_kept_out(space):
    with files.lock_folder(space.folder), pytest.raises(TpgnError, match="another process"):
        space.prepare([space.photo(1)])


def test_trees_find_their_captions(space, tmp_path):
    (trees := tmp_path / "trees").write_text(
        "1.png#0\t(NP (NN Red) (NNS flags))\n"
        "2.png#7\t(S (NN Red) (VBZ flags))\n"
        "(NP (DT a) (NML (NN T) (HYPH -)) (NN shirt) (JJ wet) (. .))\n"
    )
    photos = [space.photo(1, "Red flags.", "A hen"), space.photo(2, "red flags", "A T-shirt, wet")]
    assert [photo.trees for photo in space.prepare(photos, trees=trees).photos] == [
        ["(ROOT (NP (NN red) (NNS flags)))", None],
        ["(ROOT (S (NN red) (VBZ flags)))", "(ROOT (NP (DT a) (NN t-shirt) (JJ wet)))"],
    ]
    with pytest.raises(TpgnError, match="no tree has the words of a caption, such as 'A hen'"):
        space.prepare([space.photo(1, "A hen")], trees=trees)
