"""One loaded version of an export, and the folder of versions that a server follows."""

import gc
import hashlib
import json
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.serving.export import PATTERN_TAGS_FILE, WARMUP_FILE, version_numbers
from tpgn_tf.serving.predict_json import Inputs

_POLL_SECONDS = 1.0


class Servable:
    """Runs the signatures of a SavedModel, and nothing of this package beside them.

    Attributes:
      digest: Of its weights, whose checksums the checkpoint's index holds.
      inputs: Those of each signature.
      pattern_tags: The tags that a pattern may have. Empty if the model follows no pattern.
      signature_defs: As TF Serving's metadata route gives them.
    """

    def __init__(self, folder: Path, version: int, bfloat16: bool) -> None:
        self.version = version
        try:
            self._loaded = tf.saved_model.load(str(folder))
            stored = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
            signatures = self._loaded.signatures
            if "describe" not in signatures:
                raise ValueError("it gives no captions")
            self.inputs = {name: _inputs(function) for name, function in signatures.items()}
            index = (folder / "variables" / "variables.index").read_bytes()
            self.digest = hashlib.sha1(index).hexdigest()[:16]
            tags = folder / PATTERN_TAGS_FILE
            self.pattern_tags: list[str] = json.loads(tags.read_bytes()) if tags.exists() else []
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


class Versions:
    """Serves the highest number in a folder, as TF Serving does: a new one once it is warm.

    Attributes:
      current: A request keeps the one that it began with.
    """

    def __init__(self, folder: Path, bfloat16: bool) -> None:
        self._folder, self._bfloat16 = folder, bfloat16
        self._tried: object = None
        if (folder / "saved_model.pb").exists():  # One version, which stays.
            number = int(folder.name) if folder.name.isdecimal() else 1
            self.current = Servable(folder, number, bfloat16)
        else:
            self._tried, self.current = self._newest(), self._load(max(version_numbers(folder)))

    def follow(self, stop: threading.Event) -> None:
        while self._tried and not stop.wait(_POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        """A version that does not load is tried again once its files have changed."""
        try:
            if (newest := self._newest()) and newest != self._tried:
                self._tried = newest
                if newest[0] != self.current.version:
                    self.current = self._load(newest[0])
                    progress.say(f"Now serving version {newest[0]}.")
                    gc.collect()
        except (TpgnError, OSError) as error:
            progress.warn(f"still serving version {self.current.version}. {error}")

    def _newest(self) -> tuple[int, int] | None:
        """Its number, and its size so far."""
        if not (numbers := version_numbers(self._folder)):
            return None
        paths = numbers[max(numbers)].rglob("*")
        return max(numbers), sum(path.stat().st_size for path in paths if path.is_file())

    def _load(self, number: int) -> Servable:
        return Servable(version_numbers(self._folder)[number], number, self._bfloat16)
