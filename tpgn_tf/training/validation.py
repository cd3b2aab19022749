"""Judges the weights after each epoch, on a copy of the model that lives on one device."""

import numpy as np

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.evaluation.likelihood import Likelihood
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.results import Caption


class Validation:
    """The validation split's loss and, for a captioner, the CIDEr of its decoded captions.

    Each call also fits the captioner's confidence to those captions.

    Args:
      familiar: Features of further photos that the model knows, beside the training split's.

    Attributes:
      captions: What the model last said about each of `photos`.
    """

    def __init__(self, model: SentenceModel, dataset: Dataset, *familiar: np.ndarray) -> None:
        self.model, self.photos = model, dataset.split("val")
        self.captions: list[Caption] = []
        examples = model.examples(dataset.features, self.photos)
        if not len(examples):
            raise TpgnError(
                f"{dataset.folder}: no validation caption has a tree. Prepare it with `trees` "
                "for all the captions; `tpgn parse` makes them."
            )
        self._likelihood = Likelihood(model, examples)
        if model.spec.captions_photos:
            self._decoder, self._features = Decoder(model), dataset.features_of(self.photos)
            trained_on = dataset.features_of(dataset.split("train"))
            self._confidence = Confidence.around(np.vstack([trained_on, *familiar]))
            self._cider = CiderD.of_tokenized([photo.tokens for photo in self.photos])

    def __call__(self) -> dict[str, float]:
        scores = self._likelihood.scores()
        if self.model.spec.captions_photos:
            self.model.confidence = None  # A caption's confidence is then exp(fluency).
            self.captions = self._decoder.best(self._features)
            fluency = np.log([caption.confidence for caption in self.captions])
            self.model.confidence = self._confidence.fitted(self._features, fluency)
            each = [
                self._cider.score(i, scored_tokens(c.words)) for i, c in enumerate(self.captions)
            ]
            scores["cider"] = float(np.mean(each))
        return scores
