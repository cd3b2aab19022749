import io
import shutil
import struct
import subprocess
import types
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
from tensorflow.python.framework import kernels
from tensorflow_serving.apis import prediction_log_pb2

import tpgn_tf
from tests import equations, photo_model, tiny
from tests.serving.session import Session
from tpgn_tf.api.export import export
from tpgn_tf.api.pipeline import Pipeline
from tpgn_tf.models import storage
from tpgn_tf.serving import photo_decoding, text
from tpgn_tf.serving.export import WARMUP_FILE, operations
from tpgn_tf.serving.signatures import Signature, Signatures
from tpgn_tf.text.tokenizer import detokenize, tokenize
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.photo_reader import find_photos


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


PHOTOS = [encoded(photo_model.picture(seed)) for seed in range(6)]


@pytest.fixture(scope="module")
def session(exported):
    """For a property test, which would repeat an export that fails for every example."""
    return exported("tpgn")[1]


@pytest.fixture(scope="module")
def neighbours_caption(session):
    return session(PHOTOS[1:2])["caption"][0]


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


def test_large_photos_are_decoded_one_by_one(monkeypatch):
    monkeypatch.setattr(photo_decoding, "MAX_PIXELS", 4 * 64 * 48)
    small, large = photo_model.picture(0), photo_model.picture(0, (64, 49))
    for options in [{}, {"progressive": True, "xmp": b"x" * 9000}, {"kind": "PNG"}]:
        batches = [[PHOTOS[0], encoded(picture, **options)] for picture in (small, large)]
        assert [photo_decoding._photos_at_once(tf.constant(b)) for b in batches] == [4, 1]
    assert photo_decoding._photos_at_once(tf.constant([PHOTOS[0][:30]])) == 1


@given(
    edits=st.lists(st.tuples(st.integers(0, 160), st.binary(max_size=3)), max_size=3),
    png=st.booleans(),
)
def test_no_garbled_photo_harms_its_neighbour(edits, png, session, neighbours_caption):
    content = bytearray(encoded(photo_model.picture(0), "PNG" if png else "JPEG"))
    for place, replacement in edits:
        content[place : place + 2] = replacement
    got = session([bytes(content), PHOTOS[1]])
    assert bool(got["error"][0]) != bool(got["caption"][0])
    assert got["caption"][1] == neighbours_caption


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
    decoder = types.SimpleNamespace(
        model=types.SimpleNamespace(spec=MARKS), tokens=MARKS.vocabulary.tokens
    )
    [got] = text.Words(decoder).captions(tf.constant([[*ids, 2, 0]])).numpy()
    assert got.decode() == detokenize(MARKS.vocabulary.tokens[i] for i in ids)


AWKWARD = (
    "A Man's T-shirt isn't shouldn't've 's o'clock U.S. Mr. 3.5 1,000 3rd 'n' (red) dogs' , . ! "
    '... -- "café" ’s “É” 猫が 🐕 a/b $5 x,y 5,a'
)
WORDS = st.sampled_from(AWKWARD.split())


@given(st.lists(st.lists(WORDS, max_size=6).map(" ".join), min_size=1, max_size=9))
def test_the_graph_splits_words_as_python_does(sentences):
    got = [[token.decode() for token in row] for row in text.tokenize(sentences).to_list()]
    assert got == list(map(tokenize, sentences))


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm"])
def test_score_and_trace_give_what_python_gives(architecture, exported):
    folder, session = exported(architecture)
    model, captions = tpgn_tf.load(folder), ["The dog's zebra runs.", "cat", "", "a " * 9]
    scored, traced = (session(PHOTOS[:4], name, caption=captions) for name in ("score", "trace"))
    assert scored["error"] == ["", ""] + ["`caption` must have 1 to 8 words"] * 2
    assert scored["log_prob"][2:] == [0, 0] and scored["unknown"][0][:5] == [
        "",
        "",
        "",
        "zebra",
        "",
    ]
    for row, (photo, caption) in enumerate(zip(PHOTOS[:2], captions, strict=False)):
        [score], trace = model.score(photo, [caption]), model.trace(photo, caption)
        size = len(score.words)
        assert scored["words"][row] == [*score.words, *[""] * (8 - size)]
        assert scored["log_prob"][row] == pytest.approx(score.log_prob, abs=2e-3)
        assert_allclose(scored["word_log_probs"][row][:size], score.word_log_probs, atol=2e-3)
        for name in trace.values.keys() - {"x"}:
            assert_allclose(traced[name][row][:size], trace.values[name], atol=2e-3)
            assert not np.any(traced[name][row][size:])


def test_score_and_trace_take_the_intervention_that_python_takes(exported):
    folder, session = exported("tpgn")
    sentence, unbinding = np.full((2, 1, 9), np.nan, "<f4").repeat(2, axis=1)
    sentence[0, :4], unbinding[1] = 0, np.linspace(-1, 1, 9)

    def intervene(step, values):
        if step == 0:
            values["S"].reshape(-1)[:4] = 0
        return {"u": unbinding[1]} if step == 1 else None

    model, caption = tpgn_tf.load(folder), "a red dog runs"
    [want] = model.score(PHOTOS[0], [caption], intervene=intervene)
    edits = {
        "S": np.array([sentence.tobytes(), b"", b"", sentence.tobytes()[:-4]], object),
        "u": np.array([unbinding.tobytes(), b"", np.full(9, np.inf, "<f4").tobytes(), b""], object),
    }
    for signature in ("score", "trace"):
        got = session(PHOTOS[:1] * 4, signature, caption=[caption] * 4, **edits)
        edited, plain = got["log_prob"][:2]
        assert edited == pytest.approx(want.log_prob, abs=2e-3) and abs(plain - edited) > 0.05
        assert [error[:3] for error in got["error"]] == ["", "", "`u`", "`S`"]
    trace = model.trace(PHOTOS[0], caption, intervene=intervene)
    for name in ("S", "u", "f"):
        assert_allclose(got[name][0][:4], trace.values[name], atol=2e-3)


def test_every_signature_has_a_warm_up_request_that_works(exported):
    _, session = exported("tpgn")
    names = set()
    for record in tf.data.TFRecordDataset(str(session.version / WARMUP_FILE)):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        name = request.model_spec.signature_name
        inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        assert inputs.keys() == set(session.meta_graph.signature_def[name].inputs)
        photo = inputs.get("image_bytes", inputs.get("features"))
        assert session(photo, name, **inputs)["error"] == [""]
        names.add(name)
    assert names == set(session.meta_graph.signature_def) - {"__saved_model_init_op"}


@pytest.mark.parametrize("architecture", ["tpgn", "cnn_lstm", "rrnn"])
def test_an_export_made_beside_a_gpu_needs_no_gpu_python_or_xla(architecture, exported):
    _, session = exported(architecture)
    ops = operations(session.version)
    assert "DecodeJpeg" in ops and not any("PyFunc" in op or op == "Fingerprint" for op in ops)
    for op in ops:
        devices = {
            kernel.device_type for kernel in kernels.get_registered_kernels_for_op(op).kernel
        }
        assert devices & {"CPU", "DEFAULT"}, op
    assert b"_XlaMustCompile\x12\x02(\x01" not in (session.version / "saved_model.pb").read_bytes()


def test_a_users_layer_that_needs_a_gpu_is_refused(tmp_path, monkeypatch):
    model = tiny.model("cnn_lstm")

    def through_the_lstm(features):
        return {"h": model.lstm(model.image(features)[:, None])}

    signature = Signature(through_the_lstm, [tf.TensorSpec([None, tiny.WIDTH], name="features")])
    monkeypatch.setattr(Signatures, "all", lambda _: {"serving_default": signature})
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    with pytest.raises(tpgn_tf.TpgnError, match=r"CudnnRNN.*use_cudnn=False"):
        export(Pipeline("tiny", model), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decoder": "sample"}, "own search is `decoder=beam`"),
        ({"backbone_path": "x"}, "takes features"),
        ({"require": ["dog"]}, "its signature steer"),
        ({"words": ["otter"]}, "siglip"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message, tmp_path):
    model = Pipeline("tiny", tiny.model("rnn"))
    with pytest.raises(tpgn_tf.TpgnError, match=message):
        export(model, tmp_path, **options)
    with pytest.raises(tpgn_tf.TpgnError, match="`model` must be a name"):
        export(model.keras_model, tmp_path)


def test_an_interrupted_export_leaves_no_version_and_none_is_overwritten(tmp_path, monkeypatch):
    model, seen = Pipeline("tiny", tiny.model("rnn")), []
    (tmp_path / "7").mkdir()
    (tmp_path / "batching.config").write_text("tuned")
    every = Signatures.all  # One is enough here, and far quicker.
    monkeypatch.setattr(Signatures, "all", lambda s: {"serving_default": every(s)["from_features"]})
    write_out = type(keras.export.ExportArchive()).write_out

    def killed_after_writing(archive, *arguments, **keywords):
        write_out(archive, *arguments, **keywords)
        seen.extend(path.name for path in tmp_path.iterdir() if path.name.isdecimal())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(keras.export.ExportArchive()), "write_out", killed_after_writing)
        export(model, tmp_path)
    assert seen == ["7"] and export(model, tmp_path) == tmp_path / "8"
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {"7", "8", "batching.config"}
    assert (
        not any((tmp_path / "7").iterdir())
        and (tmp_path / "batching.config").read_text() == "tuned"
    )
    assert all(Session(tmp_path / "8")(tiny.features(2))["caption"])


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
    assert tpgn("export", cwd=tmp_path).stdout == "saved_models/coco_tpgn_siglip/1\n"
    version, model = tmp_path / "saved_models/coco_tpgn_siglip/1", tpgn_tf.load(precision="float32")
    photos = find_photos([real_data / "coco_sample" / "images"])
    features = model.features(photos)
    want = [best.text for [best] in model.caption_features(features)]
    agree = [got == text for (got, _), text in zip(loader(version, photos), want, strict=True)]
    assert len(agree) == 80 and sum(agree) >= 78
    assert Session(version)(features, "from_features")["caption"] == want
