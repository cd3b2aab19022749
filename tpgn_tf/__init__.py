"""Image captioning with visible grammar.

    import tpgn_tf

    model = tpgn_tf.load("coco_tpgn_siglip")
    print(model.caption("photo.jpg").text)

The public API is the names in `__all__` here, in `tpgn_tf.layers` and in `tpgn_tf.architectures`.
Importing this package does not import TensorFlow.
"""

import importlib
import os
import pkgutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

# In a checkout's root this folder shadows an installed copy, which alone holds `tpgn_tf.layers`.
__path__ = pkgutil.extend_path(__path__, __name__)

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.results import Caption
from tpgn_tf.saved_models import DEFAULT_MODEL

if TYPE_CHECKING:
    from tpgn_tf.api.evaluation import evaluate
    from tpgn_tf.api.export import export
    from tpgn_tf.api.preparation import prepare
    from tpgn_tf.api.training import train
    from tpgn_tf.decoding.base import LogitsProcessor, register_processor
    from tpgn_tf.models.config import ModelConfig
    from tpgn_tf.models.registry import register_architecture
    from tpgn_tf.models.word_captioner import WordCaptioner
    from tpgn_tf.results import Score, Trace
    from tpgn_tf.settings import setting
    from tpgn_tf.training.losses import register_loss
    from tpgn_tf.vision.catalogue import register_backbone

__all__ = [
    "Caption",
    "LogitsProcessor",
    "ModelConfig",
    "Score",
    "TpgnError",
    "Trace",
    "WordCaptioner",
    "evaluate",
    "export",
    "load",
    "prepare",
    "register_architecture",
    "register_backbone",
    "register_loss",
    "register_processor",
    "setting",
    "train",
]

_IMPORTED_WHEN_USED = {
    "LogitsProcessor": "decoding.base",
    "ModelConfig": "models.config",
    "Score": "results",
    "Trace": "results",
    "WordCaptioner": "models.word_captioner",
    "evaluate": "api.evaluation",
    "export": "api.export",
    "prepare": "api.preparation",
    "register_architecture": "models.registry",
    "register_backbone": "vision.catalogue",
    "register_loss": "training.losses",
    "register_processor": "decoding.base",
    "setting": "settings",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_WHEN_USED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "WordCaptioner":
        runtime.start_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_IMPORTED_WHEN_USED[name]}"), name)


def load(
    model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = DEFAULT_MODEL,
    *,
    backbone_path: str | os.PathLike[str] | None = None,
    precision: str = "auto",
    words: str | os.PathLike[str] | Iterable[str] | None = None,
) -> Any:
    """Opens a trained model: a captioner as a `Pipeline`, or an `Autoencoder`.

    A LiteRT export opens as a `LiteRTPipeline`, and TensorFlow is then not imported.

    Args:
      model: A bundled model's name, a run folder, a `.keras` file or a LiteRT export. A list of
        any but the last decodes as one ensemble.
      backbone_path: A local copy of the backbone's weights, for a machine with no network.
      precision: "auto" runs SigLIP in bfloat16 where that is faster, and "float32" never does.
      words: Nouns of your own to name and tag: a list, or a file with one on each line.

    Raises:
      TpgnError: There is no such model, or it cannot be read.
    """
    from tpgn_tf.litert import folder

    if export := folder.given_export(model):
        from tpgn_tf.api.litert_pipeline import LiteRTPipeline

        given = {"backbone_path": backbone_path, "precision": precision != "auto", "words": words}
        for name, value in given.items():
            if value:
                raise UsageError(f"`{name}` {folder.IS_FIXED}.")
        return LiteRTPipeline(folder.Folder.open(export))

    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_model

    return open_model(model, backbone_path, precision, words)
