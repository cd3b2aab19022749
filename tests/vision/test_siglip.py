import types

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from PIL import Image

from tests import photo_model
from tpgn_tf.vision import catalogue, siglip_litert
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.litert_backbone import LiteRTBackbone
from tpgn_tf.vision.litert_conversion import convert_backbone
from tpgn_tf.vision.siglip import SigLIP

WIDTH = 48
PIXELS = np.random.default_rng(1).uniform(-1, 1, (2, 224, 224, 3)).astype("f")


def narrow_weights():
    random, square = np.random.default_rng(0), (WIDTH, WIDTH)
    kernels = {"embeddings.patch_embedding": (WIDTH, 3, 16, 16), "head.attention.out_proj": square}
    norms = ["post_layernorm", "head.layernorm"]
    for block in ["head", *(f"encoder.layers.{index}" for index in range(12))]:
        kernels |= {f"{block}.mlp.fc1": (64, WIDTH), f"{block}.mlp.fc2": (WIDTH, 64)}
        if block != "head":
            kernels |= {f"{block}.self_attn.{role}_proj": square for role in ("q", "k", "v", "out")}
            norms += [f"{block}.layer_norm1", f"{block}.layer_norm2"]
    weights = {
        "embeddings.position_embedding.weight": random.normal(0, 0.3, (196, WIDTH)),
        "head.probe": random.normal(size=(1, 1, WIDTH)),
        "head.attention.in_proj_weight": random.normal(0, 0.15, (3 * WIDTH, WIDTH)),
        "head.attention.in_proj_bias": random.normal(0, 0.1, 3 * WIDTH),
    }
    for name, shape in kernels.items():
        weights[f"{name}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    for name in norms:
        weights[f"{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)
        weights[f"{name}.bias"] = random.normal(0, 0.1, WIDTH)
    return {name: value.astype("f") for name, value in weights.items()}


WEIGHTS = narrow_weights()


def plain_numpy(photo):
    def dense(x, name):
        return x @ WEIGHTS[f"{name}.weight"].T + WEIGHTS[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    def mlp(x, name):
        x = dense(x, f"{name}.fc1")
        gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
        return dense(gelu, f"{name}.fc2")

    def attend(q, k, v, name):
        heads = []
        for q_, k_, v_ in zip(*(np.split(each, 12, 1) for each in (q, k, v)), strict=True):
            shares = np.exp(q_ @ k_.T / np.sqrt(WIDTH / 12))
            heads.append(shares / shares.sum(1, keepdims=True) @ v_)
        return dense(np.hstack(heads), f"{name}.out_proj")

    patches, name = photo.reshape(14, 16, 14, 16, 3), "embeddings.patch_embedding"
    x = np.einsum("yhxwc,ochw->yxo", patches, WEIGHTS[f"{name}.weight"]).reshape(196, WIDTH)
    x = x + WEIGHTS[f"{name}.bias"] + WEIGHTS["embeddings.position_embedding.weight"]
    for layer in (f"encoder.layers.{index}" for index in range(12)):
        y, name = norm(x, f"{layer}.layer_norm1"), f"{layer}.self_attn"
        x = x + attend(*(dense(y, f"{name}.{role}_proj") for role in "qkv"), name)
        x = x + mlp(norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp")
    x, name = norm(x, "post_layernorm"), "head.attention"
    kernels, biases = (np.split(WEIGHTS[f"{name}.in_proj_{p}"], 3) for p in ("weight", "bias"))
    inputs = zip([WEIGHTS["head.probe"][0], x, x], kernels, biases, strict=True)
    x = attend(*(each @ kernel.T + bias for each, kernel, bias in inputs), name)
    return (x + mlp(norm(x, "head.layernorm"), "head.mlp"))[0]


@pytest.fixture(scope="module")
def tower():
    stored = {f"vision_model.{name}": value for name, value in WEIGHTS.items()}
    return SigLIP(types.SimpleNamespace(keys=stored.keys, get_tensor=stored.get))


def test_both_layouts_and_the_folded_weights_equal_plain_numpy(tower):
    want = np.array(list(map(plain_numpy, PIXELS)))
    assert abs(want[0] - want[1]).max() > 0.2
    assert_allclose(tower.call(tf.constant(PIXELS)), want, atol=1e-4)
    assert_allclose(tower.call(tf.cast(PIXELS, tf.bfloat16)), want, atol=0.08)
    folded = siglip_litert.LiteRTSigLIP(tower, merging=False)
    assert_allclose(folded.call(tf.constant(PIXELS[:1])), want[:1], atol=1e-4)


def test_merging_averages_each_token_into_the_nearest_that_stays():
    random = np.random.default_rng(0)
    x, keys = random.normal(size=(2, 20, 6)).astype("f")
    sizes, importance = random.uniform(1, 3, (2, 20)).astype("f")
    unit = keys / np.linalg.norm(keys, axis=1, keepdims=True)
    distances = 1 - unit @ unit.T
    to_greater = [distances[i, importance > importance[i]].min(initial=3) for i in range(20)]
    groups = distances[:, np.argsort(-importance * to_greater)[:7]].argmin(1)

    merged, merged_sizes = siglip_litert.merge(*map(tf.constant, (x, sizes, keys, importance)), 7)
    means = [np.average(x[groups == g], 0, importance[groups == g]) for g in range(7)]
    assert_allclose(merged, means, atol=1e-5)
    assert_allclose(merged_sizes, np.bincount(groups, sizes), 1e-5)

    same, ones = tf.ones([20, 6]), tf.ones(20)
    assert_allclose(siglip_litert.merge(same, ones, same, ones, 7)[0], same[:7], 1e-5)


def test_merging_tokens_that_are_nearly_equal_changes_nothing(tower, monkeypatch):
    positions = tower.held["embeddings.position_embedding.weight"]
    monkeypatch.setitem(tower.held, "embeddings.position_embedding.weight", 1e-3 * positions)
    kinds = np.random.default_rng(0).geometric(0.2, (14, 14)) % 14  # Some are far commoner.
    patches = PIXELS[0, :16].reshape(16, 14, 16, 3)[:, kinds]
    photo = tf.constant(patches.transpose(1, 0, 2, 3, 4).reshape(1, 224, 224, 3))
    merged, whole = (siglip_litert.LiteRTSigLIP(tower, m).call(photo) for m in (True, False))
    assert_allclose(merged, whole, atol=1e-3)


def test_the_int8_graph_keeps_the_features(tower, tmp_path, monkeypatch):
    monkeypatch.setattr("tpgn_tf.vision.backbone._network", lambda *_: tower)
    (tmp_path / "graph").write_bytes(convert_backbone(Backbone(catalogue.resolve("siglip"))))
    photos = [np.asarray(photo_model.picture(seed, (224, 224))) for seed in range(2)]
    found = LiteRTBackbone(tmp_path / "graph").extract(map(Image.fromarray, photos))
    want = np.array([plain_numpy(photo / 127.5 - 1) for photo in photos])
    assert np.linalg.norm(list(found) - want, axis=1).max() < np.linalg.norm(want[0] - want[1]) / 10


def test_the_published_weights_in_int8_keep_their_features(real_data, tmp_path):
    reference = np.load(real_data / "backbone_reference.npz")
    (tmp_path / "graph").write_bytes(convert_backbone(Backbone(catalogue.resolve("siglip"))))
    photos = [real_data / "flickr8k" / "images" / photo for photo in reference["names"]]
    found, want = list(LiteRTBackbone(tmp_path / "graph").extract(photos)), reference["siglip"]
    cosines = (found * want).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(want, axis=1)
    assert cosines.mean() > 0.993 and cosines.min() > 0.97
