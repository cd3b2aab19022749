"""One caption being written: for each word, what else the model thought of, and what it held."""

import base64
import collections
import functools
import io
from typing import Any

import matplotlib
import numpy as np
from PIL import Image

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.decoding.reading import read
from tpgn_tf.evaluation import given_captions
from tpgn_tf.inspection import clusters, vectors
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.inspection.word_steps import word_steps
from tpgn_tf.models.base import Captioner
from tpgn_tf.models.tpgn.model import TPGN
from tpgn_tf.results import Caption

_ROLES = 10
_SAMPLE_CAPTIONS = 128


class Writing:
    """Describes the steps of one model's captions.

    Args:
      decoder: The one that wrote them. An open noun then has the probability of its stand-in.
    """

    def __init__(self, model: Captioner, decoder: Decoder | None = None) -> None:
        self._model, self._decoder = model, decoder

    def steps(self, features: np.ndarray, caption: Caption) -> list[dict[str, Any]]:
        """Each has "word", "probability" and "runners_up"; from a TPGN, "role" and "sentence"."""
        reading = read(self._model.spec, features, caption, self._decoder)
        trace = given_captions.trace(self._model, features, caption, decoder=self._decoder)
        steps = word_steps(self._model.spec.vocabulary, reading, trace.x)
        if isinstance(self._model, TPGN):
            centres, names = self._roles
            for step, u, sentence in zip(steps, trace.u, trace.S, strict=True):
                role = int(np.linalg.norm(centres - u, axis=1).argmin())
                step |= {"role": role, "role_words": names[role], "sentence": _heat_map(sentence)}
        return steps

    @functools.cached_property
    def _roles(self) -> tuple[np.ndarray, list[str]]:
        """The centres of the clusters of u, and the commonest words of each.

        They are found in the captions of random features with the training photos' mean and scale,
        so a model's clusters are the same on every page.
        """
        model = self._model
        assert isinstance(model, TPGN) and model.image is not None
        noise = np.random.default_rng(0).standard_normal(
            (_SAMPLE_CAPTIONS, model.spec.feature_width)
        )
        features = (model.image.mean.numpy() + model.image.scale.numpy() * noise).astype(np.float32)
        greedy = DecodingOptions.for_model(model.spec, beam_size=1)
        captions = Decoder(model).best(features, greedy)
        words = Words.of([caption.words for caption in captions], range(len(captions)))
        u = vectors.unbound(model, features, words)[0]
        labels = clusters.k_means(u, _ROLES, seed=0)
        members = [labels == label for label in range(labels.max() + 1)]
        common = (collections.Counter(words.word[rows]).most_common(3) for rows in members)
        names = [", ".join(word for word, _ in counts) for counts in common]
        return np.array([u[rows].mean(axis=0) for rows in members]), names


def _heat_map(sentence: np.ndarray) -> str:
    """A data URL with a pixel for each entry, from blue at -1 to red at 1."""
    stretched = np.sign(sentence) * np.sqrt(np.abs(sentence))  # Most entries are small.
    colours, buffer = matplotlib.colormaps["RdBu_r"](stretched / 2 + 0.5, bytes=True), io.BytesIO()
    Image.fromarray(colours[:, :, :3]).quantize(32).save(buffer, "PNG", optimize=True)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
