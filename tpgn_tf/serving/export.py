"""Writes a captioner as the next numbered version of a TF Serving model."""

import contextlib
import io
import os
import shutil
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.io import files
from tpgn_tf.models.base import Captioner
from tpgn_tf.serving.contract import MAX_BATCH_SIZE
from tpgn_tf.serving.signatures import Signatures
from tpgn_tf.vision.backbone import open_backbones
from tpgn_tf.vision.backbone_spec import EXTERNAL

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
BATCHING_FILE = "batching.config"
_BATCHING = f"""\
max_batch_size {{ value: {MAX_BATCH_SIZE} }}
batch_timeout_micros {{ value: 5000 }}
max_enqueued_batches {{ value: 32 }}
num_batch_threads {{ value: 2 }}
"""


def export(
    model: Captioner, options: DecodingOptions, export_dir: Path, backbone_path: Path | None = None
) -> Path:
    """Writes `export_dir/N`, with N one above the highest there, and returns it.

    The server loads any numbered folder that it sees, so the number is given only once the folder
    is complete. A `batching.config` that is already there is left as its owner tuned it.
    """
    given = model.spec.backbone.name == EXTERNAL
    backbone = None if given else open_backbones(model.backbones, backbone_path)
    # `tpgn serve` turns this on where the processor gains by it. In TF Serving it stays off.
    archive, bfloat16 = keras.export.ExportArchive(), tf.Variable(False, False, name="bfloat16")
    archive.add_variable_collection("bfloat16", [bfloat16])
    signatures = Signatures(Decoder(model), options, backbone, bfloat16).all()
    for layer in [model, *backbone.networks] if backbone else [model]:
        archive.track(layer)
    for name, (function, inputs) in signatures.items():
        archive.add_endpoint(name, function, [inputs])

    partial = export_dir / ".export.partial"
    with files.lock_folder(export_dir), contextlib.ExitStack() as stack:
        shutil.rmtree(partial, ignore_errors=True)
        stack.callback(shutil.rmtree, partial, ignore_errors=True)
        archive.write_out(str(partial), verbose=False)
        _write_warmup(partial / WARMUP_FILE, {name: s[1] for name, s in signatures.items()})
        if not (export_dir / BATCHING_FILE).exists():
            files.write_text(export_dir / BATCHING_FILE, _BATCHING)
        for path in filter(Path.is_file, partial.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        return partial.rename(export_dir / str(max(version_numbers(export_dir), default=0) + 1))


def version_numbers(export_dir: Path) -> dict[int, Path]:
    paths = export_dir.iterdir() if export_dir.is_dir() else ()
    return {int(path.name): path for path in paths if path.name.isdecimal()}


def sample_input(spec: tf.TensorSpec) -> list[Any]:
    """One row for a signature."""
    if spec.dtype != tf.string:
        return [[0.0] * spec.shape[1]]
    Image.radial_gradient("L").convert("RGB").save(photo := io.BytesIO(), "JPEG")
    return [photo.getvalue()]


def _write_warmup(path: Path, inputs: dict[str, tf.TensorSpec]) -> None:
    """One request for each signature, so that the first real one does not pay for its set-up."""
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as records:
        for name, spec in inputs.items():
            value = sample_input(spec)
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = name
            log.predict_log.request.inputs[spec.name].CopyFrom(tf.make_tensor_proto(value))
            records.write(log.SerializeToString())
