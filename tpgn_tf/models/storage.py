"""A model on disk: one `model.npz`, with a JSON description and each weight under its name."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format
from tpgn_tf.models import registry, weights
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.saved_models import MODEL_FILE, locate

FORMAT = Format("tpgn-tf model", 3)
_DESCRIPTION = "description.json"


def create(spec: ModelSpec) -> SentenceModel:
    """A model with random weights and empty word tables."""
    return registry.model_class(spec.config.architecture).create(spec)


def save(model: SentenceModel, folder: Path) -> None:
    """Writes the model into a folder, atomically."""
    arrays = {name: _narrowest(value) for name, value in weights.values(model).items()}
    arrays |= model.fits()
    write_archive(folder / MODEL_FILE, FORMAT, {"model": model.spec.to_json()}, arrays)


def load(model: str | os.PathLike[str]) -> SentenceModel:
    """Opens a run folder's best model, a bundled one, or a file that `keras_model.save` wrote."""
    if any(Path(model).glob("*.tflite")) and not Path(model, MODEL_FILE).exists():
        raise TpgnError(
            f"{model}: is a LiteRT export, which only captions. Give the model it was made from."
        )
    path = locate(model)
    if path.suffix == ".keras":
        return _load_keras(path)
    return restore(*read_archive(path, FORMAT), path)[0]


def _load_keras(path: Path) -> SentenceModel:
    for name in registry.names():
        registry.model_class(name)  # Importing it tells Keras of it.
    try:
        loaded = keras.saving.load_model(path, compile=False)
    except (zipfile.BadZipFile, KeyError, OSError, TypeError, ValueError) as error:
        raise TpgnError(
            f"{path}: Keras cannot open it ({error!s:.100}). If it has a cell or an architecture "
            "of yours, load that module with `import`."
        ) from None
    if not isinstance(loaded, SentenceModel):
        raise TpgnError(
            f"{path}: a Keras model, but not the keras_model of one of ours, so it has no "
            "vocabulary. Open it with keras.saving.load_model, after importing tpgn_tf.layers."
        )
    return loaded


def load_captioner(model: str | os.PathLike[str]) -> Captioner:
    """The same, for a use that needs captions of photos."""
    return as_captioner(load(model), model)


def as_captioner(loaded: Any, model: str | os.PathLike[str]) -> Captioner:
    if not loaded.spec.captions_photos:
        cause = loaded.spec.config.why_no_captions.format(model=model)
        cause = cause or "sees no photo. `tpgn evaluate` gives its perplexity"
        raise TpgnError(f"{model}: cannot caption photos, since it {cause}.")
    return loaded


def restore(
    description: dict[str, Any], arrays: dict[str, np.ndarray], source: Path
) -> tuple[SentenceModel, dict[str, np.ndarray]]:
    """Builds the model that an archive holds, and gives the arrays under today's names."""
    try:
        model = create(ModelSpec.from_json(description["model"]))
    except TpgnError as error:
        raise TpgnError(f"{source}: {error}") from None
    except (KeyError, TypeError) as error:
        raise _damaged(source, error) from None
    try:
        if description["format_version"] == 1:
            arrays = weights.renamed_from_version_1(model, arrays)
        weights.assign(model, arrays)
        model.set_fits(arrays)
    except (KeyError, ValueError) as error:
        raise TpgnError(
            f"{source}: its weights do not fit a {model.name} ({error!s:.100}). If you have "
            "changed its cell or architecture, undo that; or else restore the file from a copy."
        ) from None
    return model, arrays


def write_archive(
    path: Path, kind: Format, description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Writes arrays and their description as one file that `numpy.load` opens."""
    text = json.dumps(kind.stamp(description)).encode()
    content: dict[str, Any] = {_DESCRIPTION: np.frombuffer(text, np.uint8), **arrays}
    with files.atomic_writer(path) as file:
        np.savez(file, **content)


def read_archive(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Reads what `write_archive` wrote. Nothing is unpickled."""
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
        return kind.parse(arrays.pop(_DESCRIPTION).tobytes(), path), arrays
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from None


def _narrowest(array: np.ndarray) -> np.ndarray:
    """In float16, if that loses nothing."""
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return half if np.array_equal(half, array) else array


def _damaged(path: Path, error: Exception) -> TpgnError:
    return TpgnError(
        f"{path}: damaged, or not written by tpgn-tf ({type(error).__name__}). "
        "Restore it from a copy, or train again in a new folder."
    )
