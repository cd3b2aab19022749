"""The trained models that ship with the package, one a folder, and where a model's name leads."""

import os
from pathlib import Path

from tpgn_tf.errors import TpgnError

DEFAULT_MODEL = "coco_tpgn_siglip"
MODEL_FILE = "model.npz"


def locate(model: str | os.PathLike[str]) -> Path:
    """The file of a run folder or, if there is no such folder, of a bundled model."""
    path, bundle = Path(model), Path(__file__).parent
    if path.suffix == ".h5" or (path / "saved_model.pb").is_file():
        raise TpgnError(
            f"{path}: only a run folder, its {MODEL_FILE}, a .keras file or a bundled model's name "
            "opens here. Open an export with tf.saved_model.load."
        )
    for candidate in (path, path / MODEL_FILE, bundle / path.name / MODEL_FILE):
        if candidate.is_file() and (candidate.is_relative_to(path) or path.name == str(model)):
            return candidate
    names = ", ".join(sorted(file.parent.name for file in bundle.glob(f"*/{MODEL_FILE}")))
    if not names:
        raise TpgnError(
            f"{path}: no such model. This installation has no bundled ones, so give the folder of "
            "a LiteRT export."
        )
    cause = f"has no {MODEL_FILE} yet" if path.is_dir() else "no such model"
    raise TpgnError(f"{path}: {cause}. Give a run that has finished an epoch, or one of: {names}.")


def name_of(model: str | os.PathLike[str]) -> str:
    """A model is called after its folder, and a Keras file after itself."""
    path = locate(model)
    return path.stem if path.suffix == ".keras" else path.resolve().parent.name
