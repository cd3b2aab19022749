"""Rennie et al., "Self-critical Sequence Training for Image Captioning"."""

from collections.abc import Sequence

import numpy as np

from tpgn_tf.data.dataset import Photo
from tpgn_tf.data.vocabulary import END, SPECIAL_TOKENS
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.metrics.cider import CiderD
from tpgn_tf.models.captioner import Captioner
from tpgn_tf.models.examples import Batch
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.validation import scored_tokens


class SelfCritical:
    """Makes batches of the model's own samples, each weighted by how far it beats a baseline.

    The gradient of the weighted -log P is then the paper's policy gradient, so the likelihood
    trainer serves unchanged. The reward is CIDEr-D with the end token as a word: without it, a
    model learns to stop on a common n-gram such as "with a".

    The samples are random, as in the paper, or the candidates of a beam. Those give a biased
    gradient, but it is spent on the captions that the model would really say. The baseline is the
    reward of the greedy caption, as in the paper, or the mean reward of the photo's other samples.

    The batch is marked "sampled", so that it is scored without the tokens that are never drawn: the
    model could otherwise escape every penalty by predicting those.
    """

    def __init__(
        self, model: Captioner, features: np.ndarray, photos: Sequence[Photo], config: TrainConfig
    ) -> None:
        self._features, self._rows = features, np.array([photo.row for photo in photos])
        self._config, self._tokens = config, model.spec.vocabulary.tokens

        def decoder(**options: object) -> Decoder:
            return Decoder(model, DecodingOptions.for_model(model.spec.config, **options))

        self._sampler = decoder(decoder="sample")
        self._greedy = decoder(decoder="sample", top_k=1)
        self._beam = decoder(beam_size=config.samples)
        end = SPECIAL_TOKENS[END]
        self._cider = CiderD(
            [[[*scored_tokens(t.split(" ")), end] for t in photo.tokens] for photo in photos]
        )

    def reward(self, photo: int, words: np.ndarray) -> float:
        """CIDEr-D of padded word ids, for the photo with this index."""
        return self._cider.score(photo, scored_tokens([self._tokens[w] for w in words[words > 0]]))

    def batch(self, photos: np.ndarray, seed: Sequence[int]) -> Batch:
        """Samples captions for the photos with these indices."""
        features = np.asarray(self._features[self._rows[photos]], np.float32)
        steps, each = self._sampler.steps, self._config.samples
        repeated = features.repeat(each, axis=0)
        draws = np.random.default_rng([*seed, photos[0]]).random((len(repeated), steps), np.float32)
        if self._config.candidates == "beam":
            words = self._beam.compiled_search(features).actions.numpy().reshape(-1, steps)
        else:
            words = self._sampler.draw(repeated, draws).actions.numpy()[:, 0]
        rewards = np.reshape(list(map(self.reward, photos.repeat(each), words)), (-1, each))
        if self._config.baseline == "greedy":
            greedy = self._greedy.draw(features, draws[::each]).actions.numpy()[:, 0]
            baseline = np.array(list(map(self.reward, photos, greedy)))[:, None]
        else:
            baseline = (rewards.sum(axis=1, keepdims=True) - rewards) / (each - 1)
        return {
            "features": repeated,
            "words": words[:, : (words > 0).sum(axis=1).max()],
            "weights": (rewards - baseline).astype(np.float32).ravel(),
            "sampled": np.ones(len(words), bool),
        }
