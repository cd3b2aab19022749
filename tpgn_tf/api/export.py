"""From a trained model to a SavedModel: `tpgn_tf.export`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tpgn_tf import runtime
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import UsageError

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline
    from tpgn_tf.models.ensemble import Names
    from tpgn_tf.naming.nouns import Words


def export(
    model: "Names | Pipeline",
    export_dir: str | os.PathLike[str] | None = None,
    *,
    backbone_path: str | os.PathLike[str] | None = None,
    words: "Words | None" = None,
    **options: Any,
) -> Path:
    """Writes a captioner for TF Serving and `tpgn serve`, as the next version in `export_dir`.

    Args:
      model: A bundled model's name, a run folder, a list of them for an ensemble, or what `load`
        returned, with its weights as they now are.
      export_dir: The folder of the versions. By default, saved_models/NAME.
      backbone_path: A local copy of the backbone's weights. By default, the one given to `load`.
      words: Your own nouns, as for `load`. By default, those given to `load`.
      options: Those of `Pipeline.caption` for plain or diverse beam search, which the export keeps.
        It takes `pattern`, `like` and `require` with each request instead.

    Returns:
      The new version's folder.

    Raises:
      TpgnError: There is no such captioner, or an option does not suit it.
    """
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import Pipeline, open_captioner
    from tpgn_tf.naming.decoder import open_decoder
    from tpgn_tf.serving.export import write_version

    if isinstance(model, str | os.PathLike | list | tuple):
        model = open_captioner(model, None)
    if not isinstance(model, Pipeline):
        raise UsageError(
            "`model` must be a name, a run folder, a list of them, or a captioner from "
            f"tpgn_tf.load(). It is of type {type(model).__name__}."
        )
    chosen = DecodingOptions.for_model(model.keras_model.spec, **options)
    if not chosen.has_beam:
        raise UsageError("An export cannot sample. Use `decoder=beam` or `decoder=diverse_beam`.")
    if chosen.pattern or chosen.like or chosen.require:
        raise UsageError(
            "`pattern`, `like` and `require` are not fixed in an export. Send them with each "
            "photo, to its signature steer."
        )
    weights = Path(backbone_path) if backbone_path else model.backbone_path
    decoder = open_decoder(model.keras_model, words, weights) if words else model.decoder
    return write_version(decoder, chosen, Path(export_dir or f"saved_models/{model.name}"), weights)
