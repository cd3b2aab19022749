"""One loaded SavedModel."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tpgn_tf.errors import TpgnError
from tpgn_tf.serving.export import PATTERN_TAGS_FILE, WARMUP_FILE
from tpgn_tf.serving.predict_json import Inputs
from tpgn_tf.serving.versions import Servable


class SavedModelServable(Servable):
    """Runs the signatures of a SavedModel, and nothing of this package beside them."""

    def __init__(self, folder: Path, version: int, bfloat16: bool = False) -> None:
        self.version = version
        try:
            self._loaded = tf.saved_model.load(str(folder))
            stored = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
            signatures = self._loaded.signatures
            if "describe" not in signatures:
                raise ValueError("it gives no captions")
            self.inputs = {name: _inputs(function) for name, function in signatures.items()}
            # The checkpoint's index holds the checksums of the weights.
            index = (folder / "variables" / "variables.index").read_bytes()
            self.digest = hashlib.sha1(index).hexdigest()[:16]
            tags = folder / PATTERN_TAGS_FILE
            self.pattern_tags = json.loads(tags.read_bytes()) if tags.exists() else []
            for switch in self._loaded.bfloat16:
                switch.assign(bfloat16)
            self._warm_up(folder / WARMUP_FILE)
        except Exception as error:  # The loader raises whatever its parsers do.
            raise TpgnError(
                f"{folder}: not a whole export ({str(error).strip()[:200]}). Copy it again, or "
                "make one with `tpgn export`."
            ) from None
        self.signature_defs = {
            name: json_format.MessageToDict(definition, True, preserving_proto_field_name=True)
            for name, definition in stored.meta_graphs[0].signature_def.items()
        }

    def run(self, signature: str, rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        inputs = {name: tf.constant([row[name] for row in rows]) for name in rows[0]}
        outputs = self._loaded.signatures[signature](**inputs)
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def _warm_up(self, path: Path) -> None:
        """Replays the export's own requests, one for each signature, as TF Serving does."""
        for record in tf.data.TFRecordDataset(str(path)) if path.exists() else ():
            asked = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
            row = {name: tf.make_ndarray(tensor)[0] for name, tensor in asked.inputs.items()}
            self.run(asked.model_spec.signature_name, [row])


def _inputs(function: Any) -> Inputs:
    specs = function.structured_input_signature[1].items()
    return {name: None if spec.dtype == tf.string else spec.shape[1] for name, spec in specs}
