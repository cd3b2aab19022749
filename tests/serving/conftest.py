import functools

import pytest

from tests import photo_model
from tests.serving.session import Session
from tpgn_tf.api.export import export
from tpgn_tf.serving.servable import SavedModelServable
from tpgn_tf.serving.versions import Versions


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives a small model's folder, and a session on its export."""

    @functools.cache
    def make(architecture):
        folder = photo_model.save(tmp_path_factory.mktemp(architecture), architecture)
        with pytest.MonkeyPatch.context() as patch:  # Keras then traces as it does beside a GPU.
            patch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
            return folder, Session(export(folder, folder / "versions"))

    return make


@pytest.fixture(scope="session")
def served(exported):
    """Gives that export as `tpgn serve` holds it."""
    return functools.cache(
        lambda name: Versions(exported(name)[1].version.parent, SavedModelServable)
    )
