"""From photos to features with a converted backbone, without TensorFlow."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import extraction
from tpgn_tf.vision.photo_reader import PhotoSource, read_photo

_MAX_THREADS = 8
_PHOTOS_AHEAD = 16


class LiteRTBackbone:
    """Runs what `convert_backbone` made. Several threads may use it at once.

    There is one interpreter, on all the cores, since each would hold its own copy of the weights.

    Attributes:
      size: The side of the square to which photos are squashed.
      width: The number of features.
    """

    def __init__(self, path: Path) -> None:
        threads = min(runtime.usable_cores(), _MAX_THREADS)
        try:
            with runtime.hidden_stderr():
                self._graph = Interpreter(str(path), num_threads=threads)
                self._graph.allocate_tensors()
            [pixels], [features] = self._graph.get_input_details(), self._graph.get_output_details()
        except (ValueError, RuntimeError) as error:
            raise TpgnError(
                f"{path}: not a backbone that LiteRT can load ({error}). Export it again."
            ) from None
        self.size, self.width = int(pixels["shape"][1]), int(features["shape"][1])
        self._input, self._output = pixels["index"], features["index"]
        self._readers, self._invoker = ThreadPoolExecutor(extraction.READERS), ThreadPoolExecutor(1)

    def extract(self, photos: Iterable[PhotoSource]) -> Iterator[np.ndarray | TpgnError]:
        """Yields each photo's features, or the reason it could not be read, in order."""
        return extraction.work_ahead(self._readers, self._features, photos, _PHOTOS_AHEAD)

    def _features(self, photo: PhotoSource) -> np.ndarray:
        return self._invoker.submit(self._invoke, self._squashed(photo)).result()

    def _invoke(self, pixels: np.ndarray) -> np.ndarray:
        self._graph.set_tensor(self._input, pixels[None])
        self._graph.invoke()
        return self._graph.get_tensor(self._output)[0]

    def _squashed(self, photo: PhotoSource) -> np.ndarray:
        """Pillow's bilinear filter is antialiased, as `Backbone.resize` is."""
        image = read_photo(photo, least_side=2 * self.size)
        return np.asarray(image.resize((self.size,) * 2, Image.Resampling.BILINEAR), np.float32)
