"""What `tpgn_tf.load` returns for a LiteRT export. Imports no TensorFlow."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from tpgn_tf.api.base_pipeline import BasePipeline, Features
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import UsageError
from tpgn_tf.litert.decoder import LiteRTDecoder
from tpgn_tf.litert.folder import BACKBONE_FILE, Folder
from tpgn_tf.vision.litert_backbone import LiteRTBackbone
from tpgn_tf.vision.photo_reader import PhotoSource


class LiteRTPipeline(BasePipeline):
    """Captions and tags as a `Pipeline` does. It cannot look inside the model."""

    decoder: LiteRTDecoder

    def __init__(self, folder: Folder) -> None:
        self.name, self.decoder = folder.name, LiteRTDecoder(folder)
        self.backbones, self._path = self.decoder.backbones, folder.path.absolute()

    def score(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self._needs_the_model("score()")

    def trace(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self._needs_the_model("trace()")

    def _decoding(self, n: int, options: dict[str, Any]) -> tuple[LiteRTDecoder, DecodingOptions]:
        options = dict(options)
        if options.pop("intervene", None):
            raise self._needs_the_model("`intervene`")
        return self.decoder, self.decoder.options(n, **options)

    def _extract(self, photos: Iterable[PhotoSource]) -> Iterator[Features]:
        return self._backbone.extract(photos)

    @functools.cached_property
    def _backbone(self) -> LiteRTBackbone:
        return LiteRTBackbone(self._path / BACKBONE_FILE)

    def _needs_the_model(self, what: str) -> UsageError:
        return UsageError(
            f"{what} needs the full model, and {self.name} is a LiteRT export. Load the model that "
            "it was made from."
        )
