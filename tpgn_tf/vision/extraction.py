"""Runs a backbone over photos, reading the next ones meanwhile."""

import collections
import concurrent.futures
import itertools
import os
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision import photo_reader
from tpgn_tf.vision.backbone import Backbone

# Each reader holds one photo at full size, so their number bounds the memory.
_READERS = min(4, os.cpu_count() or 1)


def extract(
    backbone: Backbone, sources: Iterable[photo_reader.PhotoSource], batch_size: int = 16
) -> Iterator[np.ndarray | TpgnError]:
    """Yields each photo's features, or the reason it could not be read, in order."""

    def read(source: photo_reader.PhotoSource) -> tf.Tensor | TpgnError:
        try:
            return backbone.resize(np.asarray(photo_reader.read_photo(source)))
        except TpgnError as error:
            return error

    remaining = iter(sources)
    with concurrent.futures.ThreadPoolExecutor(_READERS) as pool:

        def read_ahead() -> list[concurrent.futures.Future[tf.Tensor | TpgnError]]:
            return [pool.submit(read, source) for source in itertools.islice(remaining, batch_size)]

        pending = read_ahead()
        # Tracing a graph takes longer than one batch takes without it.
        run = backbone.compiled if len(pending) == batch_size else backbone.features
        while pending:
            batch, pending = [future.result() for future in pending], read_ahead()
            good = [item for item in batch if not isinstance(item, TpgnError)]
            vectors = collections.deque(run(tf.stack(good)).numpy() if good else ())
            for item in batch:
                yield item if isinstance(item, TpgnError) else vectors.popleft()
