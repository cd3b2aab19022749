"""A table of a few nouns for the tiny models, whose features are of any width."""

import numpy as np

from tests import tiny
from tpgn_tf.naming import kinds
from tpgn_tf.naming.cues import Cues
from tpgn_tf.naming.decoder import NamingDecoder
from tpgn_tf.naming.nouns import Noun, Nouns

ENTRIES = [
    *(Noun(name, f"{name}s", "count", "animal") for name in ("dog", "cat", "otter", "red panda")),
    Noun("bird", "birds", "count", "bird"),
    Noun("owl", "owls", "count", "bird"),
    Noun("grass", "", "mass", "other"),
]


def nouns(width=tiny.WIDTH):
    """Noun i is axis i, less its mean. So `np.eye(width)[i]` is a photo of it."""
    vectors = np.eye(width, dtype=np.float32)[: len(ENTRIES)] - 1 / width
    rows = np.zeros((len(kinds.SETTINGS), width), np.float32)
    cues = Cues(*rows[:3], colours=rows[: len(kinds.COLOURS.split())], settings=rows)
    priors, mean = np.zeros(len(ENTRIES), np.float32), np.zeros(width, np.float32)
    return Nouns(ENTRIES, vectors, priors, cues, mean, tiny.spec().vocabulary.words)


def decoder(model):
    """Assign it to `Pipeline.decoder`."""
    return NamingDecoder(model, nouns(model.spec.feature_width))
