"""A model on disk: one `model.npz`, with a JSON description and each weight under its name."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tpgn_tf import files, saved_models
from tpgn_tf.errors import TpgnError
from tpgn_tf.formats import Format
from tpgn_tf.models.autoencoder import SentenceAutoencoder
from tpgn_tf.models.captioner import Captioner, SentenceModel
from tpgn_tf.models.cnn_lstm import CNNLSTM
from tpgn_tf.models.lr import LR
from tpgn_tf.models.rnn import VanillaRNN
from tpgn_tf.models.rrnn import RRNN
from tpgn_tf.models.spec import AUTOENCODER, ModelSpec
from tpgn_tf.models.tpgn import TPGN

FORMAT = Format("tpgn-tf model", 1)
MODEL_FILE = "model.npz"
_DESCRIPTION = "description.json"
_CLASSES = {
    "tpgn": TPGN,
    AUTOENCODER: SentenceAutoencoder,
    "cnn_lstm": CNNLSTM,
    "rnn": VanillaRNN,
    "lr": LR,
    "rrnn_g": RRNN,
    "rrnn": RRNN,
}


def create(spec: ModelSpec) -> SentenceModel:
    """A model with random weights and empty word tables."""
    return _CLASSES[spec.config.architecture](spec)


def locate(model: str | os.PathLike[str]) -> Path:
    """The file of a run folder or, if there is no such folder, of a bundled model."""
    path, bundle = Path(model), Path(saved_models.__file__).parent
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
    write_archive(folder / MODEL_FILE, FORMAT, {"model": model.spec.to_json()}, weights_of(model))


def load(model: str | os.PathLike[str]) -> SentenceModel:
    """Opens a run folder's best model, or a bundled one."""
    path = locate(model)
    return restore(*read_archive(path, FORMAT), path)


def load_captioner(model: str | os.PathLike[str]) -> Captioner:
    """The same, for a use that needs captions of photos."""
    loaded = load(model)
    if not loaded.spec.captions_photos:
        config = loaded.spec.config
        if config.architecture == AUTOENCODER:
            cause = f"is only pretrained. Continue with `tpgn train --init_from={model}`"
        else:
            cause = "sees no photo or has no words. `tpgn evaluate` gives its perplexity"
        raise TpgnError(f"{model}: cannot caption photos, since it {cause}.")
    return loaded


def weights_of(model: SentenceModel) -> dict[str, np.ndarray]:
    """A copy of the weights, by name."""
    return {name: weight.numpy() for name, weight in model.named_weights().items()}


def restore(description: dict[str, Any], arrays: dict[str, np.ndarray], source: Path) -> Any:
    """Builds the model that an archive holds."""
    try:
        model = create(ModelSpec.from_json(description["model"]))
        for name, weight in model.named_weights().items():
            weight.assign(arrays[name])
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(source, error) from None
    return model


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


def _damaged(path: Path, error: Exception) -> TpgnError:
    return TpgnError(
        f"{path}: damaged, or not written by tpgn-tf ({type(error).__name__}). "
        "Restore it from a copy, or train again in a new folder."
    )
