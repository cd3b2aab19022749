"""Judges a model on the validation split, and fits its confidence and its roles."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from tpgn_tf.data import order
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.evaluation.likelihood import Likelihood
from tpgn_tf.models.base import SentenceModel
from tpgn_tf.models.confidence import Confidence
from tpgn_tf.models.examples import Examples, batch_signature
from tpgn_tf.models.role_captioner import RoleCaptioner
from tpgn_tf.models.roles import Roles
from tpgn_tf.results import Caption
from tpgn_tf.training import interchange

_ROLE_CAPTIONS, _BATCH_SIZE = 2048, 256


class Validator:
    """Follows one model as its weights change.

    Args:
      seen: The examples that the model has learned from.

    Attributes:
      captions: What the model said of each of `photos` in the last `evaluate`.
    """

    def __init__(self, model: SentenceModel, dataset: Dataset, seen: Examples) -> None:
        self.model, self.photos = model, dataset.split("val")
        self.captions: list[Caption] = []
        self._dataset, self._seen = dataset, seen
        self._examples = model.examples(dataset.features, self.photos)
        if not len(self._examples):
            raise TpgnError(
                f"{dataset.folder}: no validation caption has a tree. Prepare it with `trees` "
                "for all the captions; `tpgn parse` makes them."
            )
        self._likelihood = Likelihood(model, self._examples)
        if model.spec.captions_photos:
            self._decoder, self._features = Decoder(model), dataset.features_of(self.photos)
            self._cider = CiderD.of_tokenized([photo.tokens for photo in self.photos])

    def of(self, model: SentenceModel) -> "Validator":
        """The same, for another model."""
        return Validator(model, self._dataset, self._seen)

    def evaluate(self) -> dict[str, float]:
        """The loss and, for a captioner, the CIDEr of its captions."""
        scores = self._likelihood.scores()
        if self.model.spec.captions_photos:
            self.captions = self._decoder.best(self._features)
            words = (scored_tokens(caption.words) for caption in self.captions)
            scores["cider"] = float(np.mean([self._cider.score(*x) for x in enumerate(words)]))
        return scores

    def fitted_model(self) -> SentenceModel:
        """Gives the model the confidence and the roles of its last `evaluate`, and returns it."""
        if self.model.spec.captions_photos:
            self.model.confidence = self._unfitted.fitted(self._features, self._fluency())
            if self.model.spec.word_classes:
                self.model.roles = self._roles()
        return self.model

    @functools.cached_property
    def _unfitted(self) -> Confidence:
        rows = np.unique(self._seen.rows[self._seen.has_photo])
        return Confidence.around(np.asarray(self._seen.features[rows]))

    def _fluency(self) -> np.ndarray:
        """Each caption's log-probability for one action: a node of its tree, or a token."""
        limit = self.model.spec.config.max_length
        return np.array(
            [
                c.log_prob / (c.tree.count("(") if c.tree else min(len(c.words) + 1, limit))
                for c in self.captions
            ]
        )

    def _roles(self) -> Roles:
        classes, seen, words = self.model.spec.word_classes, self._seen, self._examples.words
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(seen.has_photo))
        batches = order.by_length(seen.words.lengths, _BATCH_SIZE, chosen[:_ROLE_CAPTIONS])
        parts = [self._unbind(seen.batch(batch)) for batch in batches]
        targets, unbinding, content = map(np.concatenate, zip(*parts, strict=True))
        assert classes is not None
        roles = Roles.fit(classes, targets, unbinding, np.split(words.values, words.starts[1:]))
        vectors = self._fit_vectors(roles.vectors, content, targets).numpy()
        return dataclasses.replace(roles, vectors=vectors)

    @functools.cached_property
    def _unbind(self) -> tf.types.experimental.PolymorphicFunction:
        def words_u_and_content(batch: dict[str, tf.Tensor]) -> tuple[tf.Tensor, ...]:
            prediction = self.model.teacher_force(batch)["words"]
            return prediction.targets, prediction.values["u"], prediction.values["S"]

        signature = [batch_signature(self._examples.batch(np.arange(1)))]
        return tf.function(words_u_and_content, input_signature=signature, autograph=False)

    @functools.cached_property
    def _fit_vectors(self) -> tf.types.experimental.PolymorphicFunction:
        assert isinstance(self.model, RoleCaptioner)
        return tf.function(functools.partial(interchange.fit_vectors, self.model), autograph=False)
