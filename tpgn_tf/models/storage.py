"""A model on disk: one `model.npz`, with a JSON description and each weight under its name."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf import saved_models
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format
from tpgn_tf.models import registry, weights
from tpgn_tf.models.base import Captioner, SentenceModel
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.models.spec import ModelSpec

FORMAT = Format("tpgn-tf model", 2)
MODEL_FILE = "model.npz"
_DESCRIPTION = "description.json"


def create(spec: ModelSpec) -> SentenceModel:
    """A model with random weights and empty word tables."""
    return registry.model_class(spec.config.architecture)(spec).completed()


def locate(model: str | os.PathLike[str]) -> Path:
    """The file of a run folder or, if there is no such folder, of a bundled model."""
    path, bundle = Path(model), Path(saved_models.__file__).parent
    if path.suffix in (".keras", ".h5") or (path / "saved_model.pb").is_file():
        raise TpgnError(
            f"{path}: only a run folder, its {MODEL_FILE} or a bundled model's name opens here. "
            "Open a Keras file with keras.models.load_model, after importing tpgn_tf.layers, and "
            "an export with tf.saved_model.load."
        )
    for candidate in (path, path / MODEL_FILE, bundle / path.name / MODEL_FILE):
        if candidate.is_file() and (candidate.is_relative_to(path) or path.name == str(model)):
            return candidate
    names = ", ".join(sorted(file.parent.name for file in bundle.glob(f"*/{MODEL_FILE}")))
    cause = f"has no {MODEL_FILE} yet" if path.is_dir() else "no such model"
    raise TpgnError(f"{path}: {cause}. Give a run that has finished an epoch, or one of: {names}.")


def name_of(model: str | os.PathLike[str]) -> str:
    """A model is called after its folder."""
    return locate(model).resolve().parent.name


def save(model: SentenceModel, folder: Path) -> None:
    """Writes the model into a folder, atomically."""
    arrays = {name: _narrowest(value) for name, value in weights.values(model).items()}
    arrays |= model.confidence.arrays() if model.confidence else {}
    write_archive(folder / MODEL_FILE, FORMAT, {"model": model.spec.to_json()}, arrays)


def load(model: str | os.PathLike[str]) -> SentenceModel:
    """Opens a run folder's best model, or a bundled one."""
    path = locate(model)
    return restore(*read_archive(path, FORMAT), path)[0]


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
        model.confidence = Confidence.from_arrays(arrays)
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
