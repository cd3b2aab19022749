import functools

import pytest

from tests import photo_model
from tests.serving.session import Session
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.models import storage
from tpgn_tf.serving.export import export


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives a small model's folder, and a session on its export."""

    @functools.cache
    def make(architecture):
        folder = photo_model.save(tmp_path_factory.mktemp(architecture), architecture)
        model = storage.load(folder)
        version = export(model, DecodingOptions.for_model(model.spec), folder / "versions")
        return folder, Session(version)

    return make
