import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests import photo_model
from tpgn_tf import TpgnError, runtime
from tpgn_tf.vision import catalogue, extraction, photo_reader
from tpgn_tf.vision.backbone import Backbone, open_backbones
from tpgn_tf.vision.litert_backbone import LiteRTBackbone
from tpgn_tf.vision.litert_conversion import convert_backbone

PHOTOS = [photo_model.picture(seed) for seed in range(20)]


def jpeg(image, **options):
    image.save(buffer := io.BytesIO(), "JPEG", quality=95, **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """A SavedModel beside a registered Keras network, and their graph in each precision."""

    def network():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Conv2D(8, 4, 4, activation="relu"), keras.layers.Flatten()]
        return keras.Sequential([*layers, keras.layers.Dense(200)])

    folder = tmp_path_factory.mktemp("converted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "_ENTRIES", {})
        catalogue.register_backbone("mine", "1", size=16, mean=[0.2, 0.5, 0.7])(network)
        saved = catalogue.resolve(str(photo_model.save_backbone(folder / "saved")), 16)
        backbone = open_backbones([saved, catalogue.resolve("mine")])
    for weights in ("int8", "float16"):
        (folder / weights).write_bytes(convert_backbone(backbone, weights))
    return backbone, folder


@pytest.mark.parametrize(("weights", "tolerance"), [("int8", 0.02), ("float16", 0.004)])
def test_the_features_are_tensorflows_and_a_bad_photo_keeps_its_place(
    converted, weights, tolerance
):
    backbone, folder = converted
    lite, photos = LiteRTBackbone(folder / weights), [*PHOTOS[:3], b"<html>", *PHOTOS[3:]]
    found, want = list(lite.extract(photos)), list(backbone.extract(photos))
    assert str(found.pop(3)) == str(want.pop(3)) and (lite.size, lite.width) == (16, 212)
    assert_allclose(found, want, atol=tolerance)
    assert (folder / "int8").stat().st_size < 0.7 * (folder / "float16").stat().st_size


def test_a_small_convolution_is_not_rounded(tmp_path, monkeypatch):
    layers = [keras.layers.Conv2D(16, 8), keras.layers.Flatten()]
    monkeypatch.setattr(catalogue, "_ENTRIES", {})
    catalogue.register_backbone("mine", "1", size=8)(lambda: keras.Sequential(layers))
    backbone, photo = Backbone(catalogue.resolve("mine")), photo_model.picture(0, (8, 8))
    (tmp_path / "graph").write_bytes(convert_backbone(backbone, "int8"))
    [found] = LiteRTBackbone(tmp_path / "graph").extract([photo])
    assert_allclose(found, *backbone.extract([photo]), atol=1e-5)


def test_threads_that_share_it_each_get_their_own_features(converted):
    lite = LiteRTBackbone(converted[1] / "int8")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda photo: next(lite.extract([photo])), PHOTOS * 10))
    assert_array_equal(found, list(lite.extract(PHOTOS)) * 10)


def test_it_runs_in_silence_and_without_tensorflow(converted):
    program = (
        "import sys, PIL.Image; from tpgn_tf.vision.litert_backbone import LiteRTBackbone\n"
        "[v] = LiteRTBackbone(sys.argv[1]).extract([PIL.Image.new('RGB', (9, 9))])\n"
        "print(len(v), {'tensorflow', 'keras'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, converted[1] / "int8"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("212 set()\n", "")


def test_a_large_jpeg_is_decoded_small_and_upright_and_the_limit_still_holds(
    converted, monkeypatch
):
    backbone, folder = converted
    exif = Image.Exif()
    exif[0x0112] = 6
    lite, photo = (
        LiteRTBackbone(folder / "float16"),
        jpeg(photo_model.picture(0, (400, 200)), exif=exif),
    )
    assert photo_reader.read_photo(photo, 32).size == (50, 100)
    assert_allclose(*lite.extract([photo]), *backbone.extract([photo]), atol=0.02)
    monkeypatch.setattr(photo_reader, "FULL_SIZE_PIXELS", 20_000)
    monkeypatch.setattr(photo_reader, "MAX_PIXELS", 79_999)
    assert "over the limit" in str(*lite.extract([photo]))


def test_what_cannot_be_converted_or_loaded_is_named(converted, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_ENTRIES", {})
    erfc = keras.layers.Lambda(lambda pixels: tf.math.erfc(pixels[:, 0, 0]), (3,))
    catalogue.register_backbone("mine", "1", size=4)(lambda: erfc)
    with pytest.raises(TpgnError, match="mine cannot be converted: LiteRT has no builtin Erfc"):
        convert_backbone(Backbone(catalogue.resolve("mine")))
    (tmp_path / "cut").write_bytes((converted[1] / "int8").read_bytes()[:999])
    with pytest.raises(TpgnError, match="cut: not a backbone that LiteRT can load"):
        LiteRTBackbone(tmp_path / "cut")


def test_work_runs_only_so_far_ahead_and_stops_with_its_caller():
    begun, gate, photos = [], threading.Event(), iter(range(100))
    with ThreadPoolExecutor(1) as pool:
        results = extraction.work_ahead(
            pool, lambda n: begun.append(n) or (n and gate.wait(60)), photos, 5
        )
        assert next(results) == 0 and next(photos) == 6
        results.close()
        gate.set()
    assert max(begun) <= 1


def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_CPU_QUOTA", tmp_path / "cpu.max")
    cores = runtime.usable_cores()
    for quota, want in [("max 100000", cores), ("50000 100000", 1), ("99900000 1000", cores)]:
        (tmp_path / "cpu.max").write_text(quota + "\n")
        assert runtime.usable_cores() == want
