"""One loaded version of an export, and the folder of versions that a server follows."""

import gc
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.serving.export import sample_input, version_numbers

_SECONDS_BETWEEN_LOOKS = 1.0


class Servable:
    """Runs the signatures of a SavedModel, and nothing of this package beside them.

    Attributes:
      inputs: The one input of each signature.
      signature_defs: As TF Serving's metadata route gives them.
    """

    def __init__(self, folder: Path, version: int, bfloat16: bool) -> None:
        self.version = version
        try:
            self._loaded = tf.saved_model.load(str(folder))
            stored = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
            for switch in getattr(self._loaded, "bfloat16", ()):
                switch.assign(bfloat16)
            self.inputs: dict[str, tf.TensorSpec] = {}
            for name, function in self._loaded.signatures.items():
                [self.inputs[name]] = function.structured_input_signature[1].values()
            if not {"caption", "error"} <= set(self.run("serving_default", self._sample())):
                raise ValueError("it gives no captions")
        except Exception as error:  # The loader raises whatever its parsers do.
            raise TpgnError(
                f"{folder}: not a whole export ({str(error).strip()[:200]}). Copy it again, or "
                "make one with `tpgn export`."
            ) from None
        self.signature_defs = {
            name: json_format.MessageToDict(definition, True, preserving_proto_field_name=True)
            for name, definition in stored.meta_graphs[0].signature_def.items()
        }

    def run(self, signature: str, rows: list[Any]) -> dict[str, np.ndarray]:
        spec = self.inputs[signature]
        outputs = self._loaded.signatures[signature](**{spec.name: tf.constant(rows, spec.dtype)})
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def _sample(self) -> list[Any]:
        return sample_input(self.inputs["serving_default"])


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
        while self._tried and not stop.wait(_SECONDS_BETWEEN_LOOKS):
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
