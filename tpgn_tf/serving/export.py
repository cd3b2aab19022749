"""Writes a captioner as the next numbered version of a TF Serving model."""

import io
import os
import shutil
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.serving.contract import MAX_BATCH_SIZE
from tpgn_tf.serving.signatures import Signature, Signatures
from tpgn_tf.serving.versions import version_numbers
from tpgn_tf.vision.backbone import Backbone

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
PATTERN_TAGS_FILE = "assets.extra/pattern_tags.json"
BATCHING_FILE = "batching.config"
_BATCHING = f"""\
max_batch_size {{ value: {MAX_BATCH_SIZE} }}
batch_timeout_micros {{ value: 5000 }}
max_enqueued_batches {{ value: 32 }}
num_batch_threads {{ value: 2 }}
"""
_GPU_ONLY = ("Cudnn", "Nccl")


def write_version(
    decoder: Decoder, options: DecodingOptions, backbone: Backbone | None, export_dir: Path
) -> Path:
    """Writes `export_dir/N`, with N one above the highest there, and returns it.

    The server loads any numbered folder that it sees, so the number is given only once the folder
    is complete. A `batching.config` that is already there is left as its owner tuned it.
    """
    model = decoder.model
    # `tpgn serve` turns this on where the processor gains by it. In TF Serving it stays off.
    archive, bfloat16 = keras.export.ExportArchive(), tf.Variable(False, False, name="bfloat16")
    archive.add_variable_collection("bfloat16", [bfloat16])
    signatures = Signatures(decoder, options, backbone, bfloat16).all()
    for layer in [model, *backbone.networks] if backbone else [model]:
        archive.track(layer)
    for name, (function, inputs) in signatures.items():
        archive.add_endpoint(name, function, inputs)

    partial = export_dir / ".tpgn_export.partial"
    with files.lock_folder(export_dir):
        shutil.rmtree(partial, ignore_errors=True)
        try:
            archive.write_out(str(partial), verbose=False)
            _require_cpu_ops(partial)
            _write_warmup(partial / WARMUP_FILE, signatures)
            files.write_json(partial / PATTERN_TAGS_FILE, decoder.pattern_tags)
            if not (export_dir / BATCHING_FILE).exists():
                files.write_text(export_dir / BATCHING_FILE, _BATCHING)
            for path in filter(Path.is_file, partial.rglob("*")):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            number = max(version_numbers(export_dir), default=0) + 1
            return partial.rename(export_dir / str(number))
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def operations(version: Path) -> set[str]:
    """Those that a version's graph and functions use."""
    stored = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    graph = stored.meta_graphs[0].graph_def
    parts = [graph.node, *(function.node_def for function in graph.library.function)]
    return {node.op for nodes in parts for node in nodes}


def _require_cpu_ops(version: Path) -> None:
    """Only a user's own cell or backbone can bring in an operation that needs a GPU."""
    for name in operations(version):
        if name.startswith(_GPU_ONLY):
            raise TpgnError(
                f"The model uses {name}, which no server without a GPU can run. Give its Keras "
                "LSTM or GRU use_cudnn=False, or export with CUDA_VISIBLE_DEVICES=-1."
            )


def _write_warmup(path: Path, signatures: dict[str, Signature]) -> None:
    """One request for each signature, so that the first real one does not pay for its set-up."""
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as records:
        for name, signature in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for spec in signature.inputs:
                request.inputs[spec.name].CopyFrom(tf.make_tensor_proto([_example(spec)]))
            records.write(log.SerializeToString())


def _example(spec: tf.TensorSpec) -> Any:
    """One row of an input."""
    if spec.name == "features":
        return [0.0] * spec.shape[1]
    if spec.name == "image_bytes":
        Image.radial_gradient("L").convert("RGB").save(photo := io.BytesIO(), "JPEG")
        return photo.getvalue()
    return "a photo" if spec.name == "caption" else ""
