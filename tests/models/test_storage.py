import numpy as np
import pytest

from tests import tiny
from tpgn_tf import TpgnError
from tpgn_tf.io.formats import Format
from tpgn_tf.models import registry, storage, weights
from tpgn_tf.models.tpgn.config import AUTOENCODER


@pytest.mark.parametrize("architecture", registry.names())
def test_every_weight_and_setting_comes_back(architecture, tmp_path):
    model = tiny.model(architecture)
    storage.save(model, tmp_path)
    loaded = storage.load(tmp_path)
    assert loaded.spec.to_json() == model.spec.to_json()
    assert len(weights.named(loaded)) == len(model.weights)
    for before, after in zip(model.weights, loaded.weights, strict=True):
        np.testing.assert_array_equal(before.value, after.value)


def test_a_damaged_or_later_file_is_named(tmp_path):
    storage.save(tiny.model(), tmp_path)
    path = tmp_path / storage.MODEL_FILE
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"not a model"):
        path.write_bytes(content)
        with pytest.raises(TpgnError, match=r"model\.npz: damaged"):
            storage.load(tmp_path)
    storage.write_archive(path, Format(storage.FORMAT.name, 99), {}, {})
    with pytest.raises(TpgnError, match=r"version 99.*Upgrade"):
        storage.load(tmp_path)


def test_a_missing_run_is_never_taken_for_the_bundled_model_of_its_name(tmp_path):
    with pytest.raises(TpgnError, match="no such model"):
        storage.locate(tmp_path / "flickr8k_tpgn")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"architecture": AUTOENCODER}, "init_from"), ({"use_image": False}, "perplexity")],
)
def test_a_model_that_captions_no_photos_says_so(changes, cause, tmp_path):
    storage.save(tiny.model(**changes), tmp_path)
    with pytest.raises(TpgnError, match=cause):
        storage.load_captioner(tmp_path)
