import json

import numpy as np
import pytest

from tpgn_tf import TpgnError, prepare
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.feature_store import FeatureStore, photo_key
from tpgn_tf.vision.backbone_spec import BackboneSpec


@pytest.fixture
def flags(tmp_path):
    images = [{"id": number, "file_name": f"p{number}.jpg"} for number in range(4)]
    notes = [{"image_id": number, "caption": "A dog's toy."} for number in range(4)]
    (tmp_path / "c.json").write_text(json.dumps({"images": images, "annotations": notes}))
    np.savez(tmp_path / "f.npz", **{"old/p0.jpg": [0, 1], "p1": [1, 1], "2": [2, 1]})
    return [f"--captions={tmp_path}/c.json", f"--data_dir={tmp_path}/data"]


def test_given_features_trees_and_vocabulary(tpgn, tmp_path, flags):
    (tmp_path / "trees").write_text("(NP (NP (DT A) (NN dog) (POS 's)) (NN toy))")
    (tmp_path / "words").write_text("toy\ndog\nhen\n")
    more = ["--features=f.npz", "--trees=trees", "--vocabulary=words", "--val_share=0"]
    result = tpgn("prepare", *flags, *more, "--test_share=0", cwd=tmp_path)
    assert "photo missing: 1 caption of 1 photo" in result.stdout
    assert "Trees: 3. Captions without a tree: 0." in result.stdout
    assert "3 photos (3 train, 0 val, 0 test), 3 captions and 3 words" in result.stdout

    dataset = Dataset.open(tmp_path / "data")
    assert dataset.backbone.name == "external"
    assert dataset.vocabulary.words == ("toy", "dog", "hen")
    assert [(photo.image_id, photo.path) for photo in dataset.photos] == [
        (n, None) for n in range(3)
    ]
    assert dataset.features_of(dataset.photos).tolist() == [[0, 1], [1, 1], [2, 1]]


def test_features_that_are_not_finite_name_the_photo(tpgn, tmp_path, flags):
    np.savez(tmp_path / "f.npz", **{"p0.jpg": [0.0], "p1.jpg": [1e300]})
    result = tpgn("prepare", *flags, f"--features={tmp_path}/f.npz", "--min_count=1", status=1)
    assert "p1.jpg hold NaN or infinity" in result.stderr
    assert not (tmp_path / "data/dataset.json").exists()


@pytest.mark.parametrize("name", ["dataset.json", "left_out.tsv", "features.json", "features.keys"])
def test_a_users_file_in_the_folder_is_replaced_only_on_request(tmp_path, flags, name):
    (mine := tmp_path / "data" / name).parent.mkdir()
    mine.write_text("my own")
    given = tmp_path / "c.json", mine.parent
    settings = {"features": tmp_path / "f.npz", "min_count": 1, "val_share": 0, "test_share": 0}
    with pytest.raises(TpgnError, match=f"{name}: was not written by"):
        prepare(*given, **settings)
    assert mine.read_text() == "my own"
    assert prepare(*given, overwrite=True, **settings) == prepare(*given, **settings)


@pytest.mark.parametrize(
    "idle", [{"backbone": "siglip"}, {"precision": "float32"}, {"restval": "drop"}, {"images": "."}]
)
def test_a_setting_that_cannot_apply_is_refused(tmp_path, flags, idle):
    with pytest.raises(TpgnError, match=f"`{next(iter(idle))}` has no effect"):
        prepare(tmp_path / "c.json", tmp_path / "data", features=tmp_path / "f.npz", **idle)


def test_a_folder_keeps_its_backbone_and_a_broken_photo_gives_status_1(tpgn, tmp_path, flags):
    for number in range(4):
        (tmp_path / f"p{number}.jpg").write_text(f"photo {number}")
    (tmp_path / "data").mkdir()
    keys = [photo_key(tmp_path / f"p{number}.jpg") for number in range(3)]
    FeatureStore(tmp_path / "data", BackboneSpec("vgg16", "imagenet")).append(keys, np.eye(3))
    result = tpgn("prepare", *flags, f"--images={tmp_path}", "--min_count=1", status=1)
    assert "p3.jpg: not a photo" in result.stderr and "Prepared 3 photos" in result.stdout
    assert Dataset.open(tmp_path / "data").backbone == BackboneSpec("vgg16", "imagenet")


def test_photos_or_features_are_needed(tpgn, flags):
    assert "--images or --features" in tpgn("prepare", *flags, status=2).stderr


def test_flickr8k(tpgn, tmp_path, real_data):
    source = real_data / "flickr8k"
    names = [path.name for path in (source / "images").iterdir()]
    np.savez(tmp_path / "f.npz", names=names, features=np.arange(len(names))[:, None])
    flags = [f"--captions={source}/Flickr8k.token.txt", "--features=f.npz", "--data_dir=data"]
    result = tpgn("prepare", *flags, cwd=tmp_path)
    assert "in no split list: 455 captions of 91 photos" in result.stdout
    assert "(6,000 train, 1,000 val, 1,000 test), 40,000 captions and 2,544 words" in result.stdout
