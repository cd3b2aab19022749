"""Rennie et al., "Self-critical Sequence Training for Image Captioning"."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.data.features.synthetic import SyntheticFeatures
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.evaluation.cider import CiderD
from tpgn_tf.models.base import Captioner
from tpgn_tf.models.examples import Batch
from tpgn_tf.text.vocabulary import END, SPECIAL_TOKENS
from tpgn_tf.training.batches import Batches
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.consensus import Consensus, Neighbours

_LEAST_LOG_PROB = -100  # For the empty places of a beam that found too few captions.


class SelfCritical(Batches):
    """Makes batches of the model's own samples, each weighted by how far it beats a baseline.

    The gradient of the weighted -log P is then the paper's policy gradient, so the training
    step serves unchanged. The reward is CIDEr-D with the end token and punctuation as words:
    a model would otherwise learn to stop on a common n-gram such as "with a", and scatter commas.
    With `neighbours`, half of it is against the captions of similar photos: see `Consensus`.

    `entropy` adds that much of a caption's -log P to its reward. Training then tends to
    log P = reward / entropy + constant, where it would otherwise put all of P on one caption.

    The samples are random, as in the paper, or the candidates of a beam. Those give a biased
    gradient, but it is spent on the captions that the model would really say. The baseline is the
    reward of the greedy caption, as in the paper, or the mean reward of the photo's other samples.

    The batch is marked "sampled", so that it is scored without the tokens that are never drawn: the
    model could otherwise escape every penalty by predicting those.

    The items are the training photos, and then the groups of captions without one.
    """

    def __init__(
        self,
        model: Captioner,
        dataset: Dataset,
        synthetic: SyntheticFeatures | None,
        config: TrainConfig,
    ) -> None:
        photos, references = dataset.split("train"), dataset.training_captions()
        has_photo, size = (
            np.arange(len(references)) < len(photos),
            config.batch_size // config.samples,
        )
        super().__init__(has_photo, np.ones(len(references), int), max(1, size), config)
        self._stored, self._rows = dataset.features, np.array([photo.row for photo in photos])
        self._synthetic = synthetic
        self._decoder, self._tokens = Decoder(model), model.spec.vocabulary.tokens
        self._options = functools.partial(DecodingOptions.for_model, model.spec, allow_repeats=True)
        self._steps = model.max_actions(model.spec.config.max_length)
        self._cider = CiderD(references, lambda tokens: [*tokens.split(" "), SPECIAL_TOKENS[END]])
        if config.neighbours:
            self._neighbours = Neighbours(synthetic or SyntheticFeatures(dataset), references)
            self._consensus = Consensus(self._cider)

    def rewards(self, photos: np.ndarray, features: np.ndarray, words: np.ndarray) -> np.ndarray:
        """CIDEr-D of padded word ids [photos, captions, steps], for the photos at these indices."""
        tokens = [[[self._tokens[w] for w in ids[ids > 0]] for ids in each] for each in words]
        pairs = zip(photos, tokens, strict=True)
        own = np.array([[self._cider.score(photo, one) for one in each] for photo, each in pairs])
        if not self.config.neighbours:
            return own
        nearest = self._neighbours(features, self.config.neighbours)
        return (own + np.array(list(map(self._consensus.scores, nearest, tokens)))) / 2

    def batch(self, photos: np.ndarray, seed: Sequence[int]) -> Batch:
        """Samples captions for the photos with these indices."""
        features, each = self._features(photos, seed), self.config.samples
        repeated, random = features.repeat(each, axis=0), np.random.default_rng([*seed, photos[0]])
        draws = random.random((len(repeated), self._steps), np.float32)
        if self.config.candidates == "beam":
            words, rewards = self._scored(photos, features, None, beam_size=each)
        else:
            words, rewards = self._scored(photos, features, draws, decoder="sample")
        if self.config.baseline == "greedy":
            _, baseline = self._scored(photos, features, draws[::each], decoder="sample", top_k=1)
        else:
            baseline = (rewards.sum(axis=1, keepdims=True) - rewards) / (each - 1)
        return {
            "features": repeated,
            "words": words[:, : (words > 0).sum(axis=1).max()],
            "weights": (rewards - baseline).astype(np.float32).ravel(),
            "sampled": np.ones(len(words), bool),
        }

    def _features(self, photos: np.ndarray, seed: Sequence[int]) -> np.ndarray:
        real = self.has_photo[photos]
        features = np.empty((len(photos), self._stored.shape[1]), np.float32)
        features[real] = self._stored[self._rows[photos[real]]]
        if self._synthetic and not real.all():
            features[~real] = self._synthetic(photos[~real] - len(self._rows), seed)
        return features

    def _scored(
        self, photos: np.ndarray, features: np.ndarray, draws: Any, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """A search's words, [captions, steps], and their whole rewards, [photos, captions]."""
        found = self._decoder.search(features, self._options(**options), draws)
        words, log_probs = found.actions.numpy(), np.maximum(found.log_probs, _LEAST_LOG_PROB)
        rewards = self.rewards(photos, features, words) - self.config.entropy * log_probs
        return words.reshape(-1, self._steps), rewards
