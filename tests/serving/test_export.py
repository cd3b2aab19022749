import io
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import hypothesis.strategies as st
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from numpy.testing import assert_allclose
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

import tpgn_tf
from tests import equations, photo_model, tiny
from tests.serving.session import Session
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.models import storage
from tpgn_tf.serving import photo_decoding, text
from tpgn_tf.serving.export import WARMUP_FILE, export
from tpgn_tf.text.tokenizer import detokenize
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.photo_reader import find_photos


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


PHOTOS = [encoded(photo_model.picture(seed)) for seed in range(6)]


def assert_as_in_python(folder, session, photos):
    want, got = tpgn_tf.load(folder).caption_all(photos), session(photos)
    assert got["caption"] == [caption.text for caption in want]
    assert_allclose(got["log_prob"], [caption.log_prob for caption in want], atol=2e-3)
    assert_allclose(got["confidence"], [caption.confidence for caption in want], atol=2e-3)
    assert got.get("tree", [None] * len(want)) == [caption.tree for caption in want]
    return got


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rrnn"])
def test_the_export_says_what_python_says(architecture, exported):
    folder, session = exported(architecture)
    got = assert_as_in_python(folder, session, PHOTOS)
    assert len(set(got["log_prob"])) == len(PHOTOS) and not any(got["error"])
    features = tpgn_tf.load(folder).features(PHOTOS)
    features[0, 0] = np.nan
    from_features = session(features, "from_features")
    assert (
        from_features["caption"] == ["", *got["caption"][1:]]
        and "finite" in from_features["error"][0]
    )


def test_an_ensemble_of_two_backbones_exports_with_diverse_beam_search(tpgn, tmp_path):
    folders = [photo_model.save(tmp_path / name, name) for name in ("tpgn", "rnn")]
    flags = ["--decoder=diverse_beam", "--diversity=9", f"--export_dir={tmp_path / 'export'}"]
    version = tpgn("export", *(f"--model={folder}" for folder in folders), *flags).stdout.strip()
    got, ensemble = Session(version)([PHOTOS[0], b"no photo"]), tpgn_tf.load(folders)
    assert ensemble.features(PHOTOS[:1]).shape == (1, 24)
    want = ensemble.n_best(PHOTOS[0], 3, decoder="diverse_beam", diversity=9)
    assert got["captions"] == [[caption.text for caption in want], [""] * 3]
    assert_allclose(got["log_probs"][0], [caption.log_prob for caption in want], atol=2e-3)
    assert got["caption"][0] == want[0].text and len({c.words[0] for c in want}) == 3


def test_orientation_transparency_and_colour_modes_are_read_as_in_python(exported):
    picture, photos = photo_model.picture(7), []
    for orientation in range(10):
        exif = Image.Exif()
        exif[0x010F], exif[0x0112], exif.endian = "maker", orientation, "<>"[orientation % 2]
        photos += [encoded(picture, kind, exif=exif) for kind in ("JPEG", "PNG")]
    xmp, as_long = b'<x tiff:Orientation="6"/>', struct.pack(">IHHHIII", 8, 1, 0x112, 4, 1, 6, 0)
    png, chunk = encoded(picture, "PNG"), b"eXIfMM\0*" + as_long
    late = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    exif[0x0112] = 3
    photos += [encoded(picture, xmp=xmp), encoded(picture, xmp=xmp, exif=exif)]
    photos += [encoded(picture, exif=b"Exif\0\0MM\0*" + as_long), png[:-12] + late + png[-12:]]
    translucent = picture.copy()
    translucent.putalpha(photo_model.picture(8).convert("L"))
    photos += [encoded(picture.convert(mode)) for mode in ("L", "CMYK")]
    photos += [encoded(translucent.convert(mode), "PNG") for mode in ("RGBA", "LA", "P", "1")]
    photos += [encoded(picture.quantize(4), "PNG", **extra) for extra in ({}, {"transparency": 1})]
    photos += [encoded(Image.fromarray(np.asarray(picture)[:, :, 0] * np.uint16(257)), "PNG")]
    photos += [
        encoded(picture, exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
        encoded(picture, progressive=True),
    ]
    got = assert_as_in_python(*exported("tpgn"), photos)
    assert len({round(value, 3) for value in got["log_prob"][2:18:2]}) == 8


def test_each_bad_row_gets_its_own_error_and_the_others_their_captions(exported):
    _, session = exported("tpgn")
    noisy = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    )
    jpeg, png = encoded(noisy), encoded(noisy, "PNG")
    frame = jpeg.index(b"\xff\xc0") + 5
    header = b"IHDR" + struct.pack(">II", 2**31 - 1, 2**31 - 1) + png[24:29]
    bad = {
        b"": photo_decoding.NOT_A_PHOTO,
        b"<html>404</html>": photo_decoding.NOT_A_PHOTO,
        jpeg[:3]: photo_decoding.DAMAGED,
        jpeg[: len(jpeg) // 2]: photo_decoding.DAMAGED,
        png[: len(png) // 2]: photo_decoding.DAMAGED,
        jpeg[:frame] + struct.pack(">HH", 7072, 7072) + jpeg[frame + 4 :]: photo_decoding.TOO_LARGE,
        png[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + png[33:]: photo_decoding.TOO_LARGE,
    }
    first, last = session(PHOTOS[:2])["caption"]
    got = session([PHOTOS[0], *bad, PHOTOS[1]])
    assert got["error"] == ["", *bad.values(), ""]
    assert got["caption"] == [first, *[""] * len(bad), last]
    assert session(list(bad))["error"] == list(bad.values())


@given(
    edits=st.lists(st.tuples(st.integers(0, 160), st.binary(max_size=3)), max_size=3),
    png=st.booleans(),
)
def test_no_garbled_photo_harms_its_neighbour(edits, png, exported):
    _, session = exported("tpgn")
    content = bytearray(encoded(photo_model.picture(0), "PNG" if png else "JPEG"))
    for place, replacement in edits:
        content[place : place + 2] = replacement
    got = session([bytes(content), PHOTOS[1]])
    assert bool(got["error"][0]) != bool(got["caption"][0])
    assert got["caption"][1] == session(PHOTOS[1:2])["caption"][0]


def test_explain_pairs_each_u_with_the_word_it_produced_after_beams_are_reordered(exported):
    folder, session = exported("tpgn")
    pipeline, model, got = tpgn_tf.load(folder), storage.load(folder), session(PHOTOS, "explain")
    assert got["caption"] != [c.text for c in pipeline.caption_all(PHOTOS, beam_size=1)]
    for row, v in enumerate(pipeline.features(PHOTOS)):
        words = [word for word in got["words"][row] if word]
        assert detokenize(words) == got["caption"][row]
        want, _ = equations.tpgn(model, v, model.spec.vocabulary.encode(words))
        assert_allclose(got["unbinding_vectors"][row][: len(words)], want, atol=1e-4)
        assert not np.any(got["unbinding_vectors"][row][len(words) :])


MARKS = tiny.spec(vocabulary=Vocabulary(["man", "é", "🐕", "n't", "'s", "'ve", *"'\"(),.$¿\\"]))


@given(st.lists(st.integers(4, len(MARKS.vocabulary) - 1), max_size=9))
def test_the_graph_joins_words_as_python_does(ids):
    [got] = text.captions(MARKS, tf.constant([[*ids, 2, 0]])).numpy()
    assert got.decode() == detokenize(MARKS.vocabulary.tokens[i] for i in ids)


def test_every_signature_has_a_warm_up_request_that_works_and_no_python_or_xla(exported):
    _, session = exported("tpgn")
    names = []
    for record in tf.data.TFRecordDataset(str(session.version / WARMUP_FILE)):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        [(key, tensor)] = request.inputs.items()
        names.append(request.model_spec.signature_name)
        assert key in session.meta_graph.signature_def[names[-1]].inputs
        assert session(tf.make_ndarray(tensor), names[-1])["error"] == [""]
    assert names == ["serving_default", "from_features", "explain", "describe"]
    graph = (session.version / "saved_model.pb").read_bytes()
    assert b"PyFunc" not in graph and b"_XlaMustCompile\x12\x02(\x01" not in graph


def test_an_interrupted_export_leaves_no_version_and_none_is_overwritten(tmp_path, monkeypatch):
    model, options, seen = tiny.model("rnn"), DecodingOptions(), []
    (tmp_path / "7").mkdir()
    (tmp_path / "batching.config").write_text("tuned")
    write_out = type(keras.export.ExportArchive()).write_out

    def killed_after_writing(archive, *arguments, **keywords):
        write_out(archive, *arguments, **keywords)
        seen.extend(path.name for path in tmp_path.iterdir() if path.name.isdecimal())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(keras.export.ExportArchive()), "write_out", killed_after_writing)
        export(model, options, tmp_path)
    assert seen == ["7"] and export(model, options, tmp_path) == tmp_path / "8"
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {"7", "8", "batching.config"}
    assert (
        not any((tmp_path / "7").iterdir())
        and (tmp_path / "batching.config").read_text() == "tuned"
    )
    assert all(Session(tmp_path / "8")(tiny.features(2))["caption"])  # It has no backbone.


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    """Runs an export through the C++ `LoadSavedModel` that TF Serving calls."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    program, wheel = tmp_path_factory.mktemp("loader") / "loader", Path(tf.__file__).parent
    source = Path(__file__).with_name("load_saved_model.cc")
    compile_flags = ["-std=c++17", "-w", "-DNDEBUG", *tf.sysconfig.get_compile_flags()]
    link_flags = [*tf.sysconfig.get_link_flags(), "-l:libtensorflow_cc.so.2", f"-Wl,-rpath,{wheel}"]
    subprocess.run(["g++", *compile_flags, source, *link_flags, "-o", program], check=True)

    def run(version, photos):
        result = subprocess.run([program, version, *photos], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return [line.split("\t") for line in result.stdout.splitlines()]

    return run


@pytest.mark.parametrize("architecture", ["tpgn", "rrnn"])
def test_the_cpp_loader_answers_with_xla_off(architecture, exported, loader, tmp_path):
    folder, session = exported(architecture)
    good, cut = tmp_path / "good.jpg", tmp_path / "cut.jpg"
    good.write_bytes(PHOTOS[0])
    cut.write_bytes(PHOTOS[0][:300])
    want = [["", photo_decoding.DAMAGED], [tpgn_tf.load(folder).caption(good).text, ""]]
    assert loader(session.version, [cut, good]) == want


def test_the_bundled_models_export_agrees_on_real_photos(real_data, loader, tpgn, tmp_path):
    assert tpgn("export", cwd=tmp_path).stdout == "saved_models/flickr8k_tpgn/1\n"
    version, model = tmp_path / "saved_models/flickr8k_tpgn/1", tpgn_tf.load()
    photos = find_photos([real_data / "coco_sample" / "images"])
    features = model.features(photos)
    want = [best.text for [best] in model.caption_features(features)]
    agree = [got == text for (got, _), text in zip(loader(version, photos), want, strict=True)]
    assert len(agree) == 80 and sum(agree) >= 78
    assert Session(version)(features, "from_features")["caption"] == want
