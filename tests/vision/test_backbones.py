import hashlib
import io
import os

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.numpy import load_file, save, save_file

from tests import photo_model
from tpgn_tf import TpgnError, runtime
from tpgn_tf.vision import catalogue, download, hub
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.extraction import extract


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("name", ["resnet50", "siglip"])
def test_features_equal_those_of_the_published_weights_in_pytorch(name, real_data):
    reference = np.load(real_data / "backbone_reference.npz")
    photos = [real_data / "flickr8k" / "images" / photo for photo in reference["names"]]
    features = np.array(list(extract(Backbone(catalogue.resolve(name)), photos)))
    assert cosines(features, reference[name]).min() >= 0.999


def test_a_local_saved_model_gets_pixels_in_0_to_1_and_a_bad_photo_keeps_its_place(tmp_path):
    backbone = Backbone(catalogue.resolve(str(photo_model.save_backbone(tmp_path)), 16))
    red, blue = (Image.new("RGB", (30, 50), colour) for colour in ("red", "blue"))
    for batch_size in (2, 16):
        first, broken, last = extract(backbone, [red, b"<html>", blue], batch_size)
        assert_allclose([first, last], [[1, 0, 0] * 4, [0, 0, 1] * 4], atol=1e-5)
        assert isinstance(broken, TpgnError)


def test_resnet152_is_its_hub_handle_and_a_local_copy_can_stand_in(tmp_path):
    spec = catalogue.resolve("resnet152")
    copy = photo_model.save_backbone(tmp_path, size=224)
    [features] = extract(Backbone(spec, copy), [Image.new("RGB", (9, 9), "white")])
    assert_allclose(features, np.ones(12), atol=1e-4)


def test_a_saved_model_of_another_size_or_content_is_named(tmp_path):
    first, other = (photo_model.save_backbone(tmp_path / str(size), size) for size in (16, 32))
    with pytest.raises(TpgnError, match="`image_size`"):
        list(extract(Backbone(catalogue.resolve(str(first))), [Image.new("RGB", (9, 9))]))
    with pytest.raises(TpgnError, match="not the SavedModel that made"):
        Backbone(catalogue.resolve(str(first), 16), other)
    with pytest.raises(TpgnError, match="resnet50, siglip"):
        catalogue.resolve("resnet5O")


def test_vgg_gives_fc7_after_keras_own_preprocessing(monkeypatch):
    def narrow_vgg(weights):
        pixels = keras.Input((224, 224, 3))
        pooled = keras.layers.Flatten()(keras.layers.AveragePooling2D(112)(pixels))
        fc7 = keras.layers.Dense(5, name="fc2")(keras.layers.Dense(6, name="fc1")(pooled))
        made.append(keras.Model(pixels, fc7))
        return keras.Model(pixels, keras.layers.Dense(2, name="predictions")(fc7))

    made = []
    monkeypatch.setattr(keras.applications, "VGG16", narrow_vgg)
    pixels = np.broadcast_to(np.uint8([200, 100, 10]), (224, 224, 3))
    [features] = extract(Backbone(catalogue.resolve("vgg16")), [Image.fromarray(pixels.copy())])
    want = made[0](keras.applications.vgg16.preprocess_input(pixels[None].astype(np.float32)))
    assert_allclose(features, want[0], atol=0.05)


@pytest.mark.parametrize("name", ["resnet50", "resnet152", "vgg16"])
def test_a_wrong_local_copy_names_the_flag(name, tmp_path, monkeypatch):
    monkeypatch.setattr(
        keras.applications, "VGG16", lambda weights: keras.saving.load_model(weights)
    )
    (tmp_path / "weights").write_text("not weights")
    with pytest.raises(TpgnError, match="`backbone_path"):
        Backbone(catalogue.resolve(name), tmp_path / "weights")


def test_another_networks_safetensors_are_refused(tmp_path):
    save_file({"other": np.zeros(2)}, tmp_path / "model.safetensors")
    for name in catalogue.HUGGING_FACE_REPOS:
        with pytest.raises(TpgnError, match="not the weights of"):
            Backbone(catalogue.resolve(name), tmp_path)


def test_siglip_in_bfloat16_keeps_its_features(real_data):
    if not runtime.uses_bfloat16("auto"):
        pytest.skip("This processor has no bfloat16.")
    reference = np.load(real_data / "backbone_reference.npz")
    photos = [real_data / "flickr8k" / "images" / photo for photo in reference["names"][:3]]
    features = np.array(list(extract(Backbone(catalogue.resolve("siglip"), None, True), photos)))
    assert features.dtype == np.float32
    assert 0.999 <= cosines(features, reference["siglip"][:3]).min() < 0.999999


def test_only_the_vision_tower_is_copied_and_a_damaged_copy_is_not_kept(tmp_path):
    tensors = {"text.w": np.zeros(900), "vision.a": np.arange(3.0), "vision.b": np.ones((2, 2))}
    digest = hashlib.sha256(tensors["vision.a"].tobytes() + tensors["vision.b"].tobytes())
    with pytest.raises(ValueError, match="damaged"):
        download.copy_part(io.BytesIO(save(tensors)), tmp_path / "part", "vision.", "0")
    assert not list(tmp_path.iterdir())
    download.copy_part(io.BytesIO(save(tensors)), tmp_path / "part", "vision.", digest.hexdigest())
    copied = {name: value.tolist() for name, value in load_file(tmp_path / "part").items()}
    assert copied == {"vision.a": [0, 1, 2], "vision.b": [[1, 1], [1, 1]]}


def test_the_lock_of_a_killed_hub_download_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path))
    name = hashlib.sha1(b"handle").hexdigest()
    (tmp_path / f"{name}.0f.tmp").mkdir()
    (tmp_path / f"{name}.lock").touch()
    os.utime(tmp_path / f"{name}.lock", (0, 0))
    hub._wait_for_other_downloads("handle")
    assert not list(tmp_path.iterdir())
