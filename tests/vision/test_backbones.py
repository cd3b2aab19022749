import hashlib
import os
import types

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.numpy import save_file

from tests import photo_model
from tpgn_tf import TpgnError, runtime
from tpgn_tf.vision import catalogue, hub
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.backbone_spec import BackboneSpec
from tpgn_tf.vision.siglip_text import TextTower
from tpgn_tf.vision.vgg16 import VGG16

COMMIT = "0123456789" * 4
RED = Image.new("RGB", (9, 9), "red")


@pytest.fixture
def own_catalogue(monkeypatch):
    monkeypatch.setattr(catalogue, "_ENTRIES", dict(catalogue._ENTRIES))


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("name", ["resnet50", "siglip"])
def test_features_equal_those_of_the_published_weights_in_pytorch(name, real_data):
    reference = np.load(real_data / "backbone_reference.npz")
    photos = [real_data / "flickr8k" / "images" / photo for photo in reference["names"]]
    features = np.array(list(Backbone(catalogue.resolve(name)).extract(photos)))
    assert cosines(features, reference[name]).min() >= 0.999


def test_a_local_saved_model_gets_pixels_in_0_to_1_and_a_bad_photo_keeps_its_place(
    tmp_path, monkeypatch
):
    backbone = Backbone(catalogue.resolve(str(photo_model.save_backbone(tmp_path)), 16))
    red, blue = (Image.new("RGB", (30, 50), colour) for colour in ("red", "blue"))
    for batch_size in (2, 16):
        monkeypatch.setattr("tpgn_tf.vision.backbone.BATCH_SIZE", batch_size)
        first, broken, last = backbone.extract([red, b"<html>", blue])
        assert_allclose([first, last], [[1, 0, 0] * 4, [0, 0, 1] * 4], atol=1e-5)
        assert isinstance(broken, TpgnError)


def test_a_copy_of_a_hub_model_is_recorded_by_its_digest_and_no_other_is_accepted(tmp_path):
    copy, other = (photo_model.save_backbone(tmp_path / str(size), size) for size in (224, 32))
    spec = catalogue.resolve("resnet152", local_copy=copy)
    assert spec != catalogue.resolve("resnet152")
    [features] = Backbone(spec, copy).extract([Image.new("RGB", (9, 9), "white")])
    assert_allclose(features, np.ones(12), atol=1e-4)
    with pytest.raises(TpgnError, match="not the SavedModel that made"):
        Backbone(spec, other)


def test_a_saved_model_of_another_size_or_content_is_named(tmp_path):
    first, other = (photo_model.save_backbone(tmp_path / str(size), size) for size in (16, 32))
    with pytest.raises(TpgnError, match="`image_size`"):
        list(Backbone(catalogue.resolve(str(first))).extract([Image.new("RGB", (9, 9))]))
    with pytest.raises(TpgnError, match="not the SavedModel that made"):
        Backbone(catalogue.resolve(str(first), 16), other)
    with pytest.raises(TpgnError, match="siglip, resnet50"):
        catalogue.resolve("resnet5O")


def test_vgg_and_the_text_tower_give_what_pytorch_gives(real_data):
    name = np.load(real_data / "backbone_reference.npz")["names"][0]
    vgg = Backbone(catalogue.resolve("vgg16"))
    [fc7] = vgg.extract([real_data / "flickr8k" / "images" / name])
    assert_allclose(fc7[[319, 3441, 816, 3671, 733]], [4.955, 4.566, 4.263, 4.095, 4.026], 1e-3)
    vectors = TextTower().vectors(
        [f"A photo of a {n}." for n in ("dog", "t-shirt", "crème brûlée")]
    )
    assert_allclose(
        vectors[:, :4],
        [
            [0.00996, -0.00940, 0.00930, -0.03400],
            [0.00527, 0.02266, 0.01373, 0.00097],
            [0.03221, -0.01136, -0.00126, 0.01334],
        ],
        atol=2e-5,
    )


def test_vgg_equals_plain_numpy_on_narrow_weights():
    random, tensors = np.random.default_rng(0), {}
    stages = [[0, 2], [5, 7], [10, 12, 14], [17, 19, 21], [24, 26, 28]]
    sides = {f"features.{index}": 3 for stage in stages for index in stage}
    for name, side in (sides | {"pre_logits.fc1": 2, "pre_logits.fc2": 1}).items():
        tensors[f"{name}.weight"] = random.normal(0.03, 0.2, (3, 3, side, side)).astype("f")
        tensors[f"{name}.bias"] = random.uniform(0, 0.5, 3).astype("f")

    def convolve(x, name, margin):
        kernel = tensors[f"{name}.weight"]
        padded = np.pad(x, [(margin, margin), (margin, margin), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (0, 1))
        return np.maximum(
            np.einsum("yxihw,oihw->yxo", windows, kernel) + tensors[f"{name}.bias"], 0
        )

    x = pixels = random.normal(size=(64, 64, 3)).astype("f")
    for stage in stages:
        for index in stage:
            x = convolve(x, f"features.{index}", 1)
        x = x.reshape(len(x) // 2, 2, -1, 2, 3).max(axis=(1, 3))
    fc7 = convolve(convolve(x, "pre_logits.fc1", 0), "pre_logits.fc2", 0)[0]
    assert fc7.any()
    assert_allclose(VGG16(types.SimpleNamespace(get_tensor=tensors.get))(pixels[None]), fc7, 1e-4)


def test_what_is_stored_with_keras_vgg_keeps_its_weights_and_preprocessing(monkeypatch):
    def narrow_vgg(weights):
        pixels = keras.Input((224, 224, 3))
        pooled = keras.layers.Flatten()(keras.layers.AveragePooling2D(112)(pixels))
        fc7 = keras.layers.Dense(5, name="fc2")(keras.layers.Dense(6, name="fc1")(pooled))
        made.append(keras.Model(pixels, fc7))
        return keras.Model(pixels, keras.layers.Dense(2, name="predictions")(fc7))

    made = []
    monkeypatch.setattr(keras.applications, "VGG16", narrow_vgg)
    pixels = np.broadcast_to(np.uint8([200, 100, 10]), (224, 224, 3))
    mean = np.array([123.68, 116.779, 103.939]) / 255
    stored = BackboneSpec("vgg16", "imagenet", 224, tuple(mean), (1 / 255,) * 3)
    assert stored != catalogue.resolve("vgg16")
    [features] = Backbone(stored).extract([Image.fromarray(pixels.copy())])
    want = made[0](keras.applications.vgg16.preprocess_input(pixels[None].astype(np.float32)))
    assert_allclose(features, want[0], atol=0.05)


@pytest.mark.parametrize("name", ["siglip", "resnet152", "vgg16"])
def test_a_wrong_local_copy_names_the_flag(name, tmp_path):
    (tmp_path / "weights").write_text("not weights")
    with pytest.raises(TpgnError, match="`backbone_path"):
        Backbone(catalogue.resolve(name), tmp_path / "weights")


def test_a_registered_backbone_takes_only_a_copy_with_its_own_tensors(tmp_path, own_catalogue):
    scale = np.float32([2, 3, 4])
    digest = hashlib.sha256(scale.tobytes()).hexdigest()

    @catalogue.register_backbone("mine", COMMIT, repo="me/mine", sha256=digest, size=8)
    def build(tensors):
        scaled = keras.layers.Rescaling(tensors.get_tensor("scale"))
        return keras.Sequential([scaled, keras.layers.GlobalAveragePooling2D()])

    save_file({"scale": scale}, tmp_path / "model.safetensors")
    [features] = Backbone(catalogue.resolve("mine"), tmp_path).extract([RED])
    assert_allclose(features, [2, 0, 0], atol=1e-5)
    save_file({"scale": scale + 1}, tmp_path / "model.safetensors")
    for name in ("mine", "siglip", "resnet50"):
        with pytest.raises(TpgnError, match=r"not the weights of .* at revision"):
            Backbone(catalogue.resolve(name), tmp_path)


def test_a_backbone_must_be_registered_as_it_was_when_its_features_were_made(
    tmp_path, own_catalogue
):
    with pytest.raises(TpgnError, match="`import`"):
        Backbone(BackboneSpec("mine", "1"))
    catalogue.register_backbone("mine", "2")(keras.layers.Identity)
    with pytest.raises(TpgnError, match="Register it as it was"):
        Backbone(BackboneSpec("mine", "1"))
    with pytest.raises(TpgnError, match="`backbone_path` cannot apply"):
        Backbone(catalogue.resolve("mine"), tmp_path)
    with pytest.raises(TpgnError, match=r"\[batch, width\]"):
        list(Backbone(catalogue.resolve("mine")).extract([RED]))
    with pytest.raises(TpgnError, match="cannot be called 'siglip'"):
        catalogue.register_backbone("siglip", "1")
    with pytest.raises(TpgnError, match="whole commit"):
        catalogue.register_backbone("mine", "main", repo="me/mine")


def test_siglip_in_bfloat16_keeps_its_features(real_data):
    if not runtime.uses_bfloat16("auto"):
        pytest.skip("This processor has no bfloat16.")
    reference = np.load(real_data / "backbone_reference.npz")
    photos = [real_data / "flickr8k" / "images" / photo for photo in reference["names"][:3]]
    features = np.array(list(Backbone(catalogue.resolve("siglip"), None, True).extract(photos)))
    assert features.dtype == np.float32
    assert 0.999 <= cosines(features, reference["siglip"][:3]).min() < 0.999999


def test_the_lock_of_a_killed_hub_download_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path))
    name = hashlib.sha1(b"handle").hexdigest()
    (tmp_path / f"{name}.0f.tmp").mkdir()
    (tmp_path / f"{name}.lock").touch()
    os.utime(tmp_path / f"{name}.lock", (0, 0))
    hub._wait_for_other_downloads("handle")
    assert not list(tmp_path.iterdir())
