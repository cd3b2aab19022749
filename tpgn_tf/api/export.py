"""From a trained model to a SavedModel or to LiteRT: `tpgn_tf.export`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tpgn_tf import runtime
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import UsageError
from tpgn_tf.litert import folder
from tpgn_tf.vision.backbone_spec import EXTERNAL

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline
    from tpgn_tf.models.ensemble import Names
    from tpgn_tf.naming.nouns import Words

FORMATS = ("saved_model", "litert")


def export(
    model: "Names | Pipeline",
    export_dir: str | os.PathLike[str] | None = None,
    *,
    format: str = "saved_model",
    weights: str | None = None,
    overwrite: bool = False,
    backbone_path: str | os.PathLike[str] | None = None,
    words: "Words | None" = None,
    **options: Any,
) -> Path:
    """Writes a captioner for TF Serving and `tpgn serve`, or for LiteRT.

    Args:
      model: A bundled model's name, a run folder, a list of them for an ensemble, or what `load`
        returned, with its weights as they now are.
      export_dir: A SavedModel becomes the next version in it, and a LiteRT export fills it. By
        default, saved_models/NAME or saved_models/NAME_litert.
      format: "saved_model" or "litert".
      weights: For LiteRT, "int8" (the default) or "float16".
      overwrite: Replace the LiteRT export that is in `export_dir`.
      backbone_path: A local copy of the backbone's weights. By default, the one given to `load`.
      words: Your own nouns, as for `load`. By default, those given to `load`.
      options: Those of `Pipeline.caption` for plain or diverse beam search, which the export keeps.
        It takes `pattern`, `like` and `require` with each request instead.

    Returns:
      The folder that it wrote.

    Raises:
      TpgnError: There is no such captioner, or an option does not suit it.
    """
    _check_format(format, weights, overwrite)
    if format == "litert" and export_dir:
        folder.require_free(Path(export_dir), overwrite)
    if format != "litert" and export_dir and folder.is_export(Path(export_dir)):
        raise UsageError(f"{export_dir} has a LiteRT export. Name another folder for a SavedModel.")
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import Pipeline, open_captioner
    from tpgn_tf.litert.export import write_export
    from tpgn_tf.naming.decoder import open_decoder
    from tpgn_tf.serving.export import write_version
    from tpgn_tf.vision.backbone import open_backbones

    if isinstance(model, str | os.PathLike | list | tuple):
        model = open_captioner(model, None)
    if not isinstance(model, Pipeline):
        raise UsageError(
            "`model` must be a name, a run folder, a list of them, or a captioner from "
            f"tpgn_tf.load(). It is of type {type(model).__name__}."
        )
    chosen = DecodingOptions.for_model(model.keras_model.spec, **options)
    if not chosen.has_beam:
        raise UsageError("An export's own search is `decoder=beam` or `decoder=diverse_beam`.")
    if chosen.pattern or chosen.like or chosen.require:
        raise UsageError(
            "`pattern`, `like` and `require` are not fixed in an export. Give them with each "
            "photo: a SavedModel takes them in its signature steer."
        )
    local_copy = Path(backbone_path) if backbone_path else model.backbone_path
    takes_photos = model.backbones[0].name != EXTERNAL
    if local_copy and not takes_photos:
        raise UsageError("`backbone_path` cannot apply: this model takes features, and not photos.")
    decoder = open_decoder(model.keras_model, words, local_copy) if words else model.decoder
    backbone = open_backbones(model.backbones, local_copy) if takes_photos else None
    if format == "saved_model":
        path = Path(export_dir or f"saved_models/{model.name}")
        return write_version(decoder, chosen, backbone, path)
    path = Path(export_dir or f"saved_models/{model.name}_litert")
    write_export(decoder, chosen, backbone, weights or "int8", path, overwrite)
    return path


def _check_format(format: str, weights: str | None, overwrite: bool) -> None:
    if format not in FORMATS:
        raise UsageError(f"`format` is {format!r}. It must be {' or '.join(FORMATS)}.")
    if weights and format != "litert":
        raise UsageError("`weights` is for `format=litert`. A SavedModel's are float32.")
    if weights and weights not in folder.WEIGHTS:
        raise UsageError(f"`weights` is {weights!r}. It must be {' or '.join(folder.WEIGHTS)}.")
    if overwrite and format != "litert":
        raise UsageError("`overwrite` is for `format=litert`. A SavedModel takes the next number.")
