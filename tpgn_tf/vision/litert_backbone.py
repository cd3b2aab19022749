"""From photos to features with a converted backbone, without TensorFlow."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.photo_reader import PhotoSource, read_photo

WEIGHTS = ("int8", "float16")


class LiteRTBackbone:
    """Runs what `convert_backbone` made. Several threads may use it at once."""

    def __init__(self, path: Path) -> None:
        try:
            self._run = Interpreter(str(path), num_threads=1).get_signature_runner()
        except (ValueError, RuntimeError) as error:
            raise TpgnError(f"{path}: LiteRT cannot load it ({error}). Export again.") from None
        self.size = int(self._run.get_input_details()["pixels"]["shape"][1])
        self.width = int(self._run.get_output_details()["features"]["shape"][1])
        self._lock = threading.Lock()

    def extract(self, sources: Iterable[PhotoSource]) -> Iterator[np.ndarray | TpgnError]:
        """Yields each photo's features, or the reason it could not be read, in order."""
        for source in sources:
            try:
                photo = read_photo(source).resize((self.size,) * 2, Image.Resampling.BILINEAR)
            except TpgnError as error:
                yield error
                continue
            with self._lock:
                features = self._run(pixels=np.asarray(photo, np.float32)[None])["features"]
            yield features[0]
