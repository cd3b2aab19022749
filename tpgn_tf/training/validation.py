"""Judges the weights after each epoch, on a copy of the model that lives on one device."""

from collections.abc import Mapping, Sequence

import numpy as np

from tpgn_tf.caption import Caption
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.metrics.cider import CiderD
from tpgn_tf.models import storage
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.training.likelihood import Likelihood


def scored_tokens(tokens: Sequence[str]) -> list[str]:
    """Drops punctuation, as the metrics' own tokenizer does. This needs no Java."""
    return [token for token in tokens if any(map(str.isalnum, token))]


class Validation:
    """The validation split's loss and, for a captioner, the CIDEr of its decoded captions.

    Attributes:
      model: The copy, with the weights that were last judged.
      captions: What it then said about each of `photos`.
    """

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        self.model, self.photos = storage.create(spec), dataset.split("val")
        self.captions: list[Caption] = []
        examples = self.model.examples(dataset.features, self.photos)
        if not len(examples):
            raise TpgnError(
                f"{dataset.folder}: no validation caption has a tree. Prepare it with --trees "
                "for all the captions; `tpgn parse` makes them."
            )
        self._likelihood = Likelihood(self.model, examples)
        if spec.captions_photos:
            self._decoder = Decoder(self.model, DecodingOptions.for_model(spec.config))
            self._features = dataset.features_of(self.photos)
            self._cider = CiderD(
                [[scored_tokens(t.split(" ")) for t in photo.tokens] for photo in self.photos]
            )

    def __call__(self, weights: Mapping[str, np.ndarray]) -> dict[str, float]:
        for name, weight in self.model.named_weights().items():
            weight.assign(weights[name])
        scores = self._likelihood.scores()
        if self.model.spec.captions_photos:
            self.captions = self._decoder.best(self._features)
            each = [
                self._cider.score(i, scored_tokens(c.words)) for i, c in enumerate(self.captions)
            ]
            scores["cider"] = float(np.mean(each))
        return scores
