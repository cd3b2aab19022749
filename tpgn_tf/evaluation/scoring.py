"""BLEU, METEOR, ROUGE-L and CIDEr of raw captions, as pycocoevalcap computes them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation import meteor, ptb
from tpgn_tf.io import progress
from tpgn_tf.text.tokenizer import UNSPACED, UNSPACED_NOTE

METRICS = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr")


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """A corpus's scores, and what each photo adds to them.

    Attributes:
      values: The score under each name in METRICS.
      bleu_counts: [photos, 10]: matched n-grams, all n-grams, length and reference length.
      meteor_counts: [photos, 23], as `Meteor.counts` gives them.
      rouge: [photos].
      cider: [photos].
    """

    values: dict[str, float]
    bleu_counts: np.ndarray
    meteor_counts: np.ndarray
    rouge: np.ndarray
    cider: np.ndarray

    def __len__(self) -> int:
        return len(self.cider)

    def reweighted(self, weights: np.ndarray) -> np.ndarray:
        """The METRICS of corpora that hold photo j `weights[i, j]` times, as [corpora, 7].

        CIDEr's document frequencies stay those of the whole corpus.
        """
        means = weights @ np.column_stack([self.rouge, self.cider]) / weights.sum(1, keepdims=True)
        bleu = _bleu_from_counts(weights @ self.bleu_counts)
        return np.column_stack([bleu, meteor.from_counts(weights @ self.meteor_counts), means])


def score(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> Scores:
    """Scores one caption a photo against that photo's references. Both are raw text.

    Raises:
      TpgnError: There is nothing to score against, or Java is missing, died or hung.
    """
    if len(candidates) != len(references):
        raise ValueError(f"{len(candidates)} candidates for {len(references)} photos")
    if not candidates or not all(references):
        raise TpgnError("Scoring needs a photo or more, and a reference caption for each.")
    if len(candidates) == 1:
        progress.warn(
            "CIDEr needs a corpus, and is always 0 for a single photo. Score more photos."
        )

    if any(map(UNSPACED.search, [*candidates, *(each[0] for each in references)])):
        progress.say(UNSPACED_NOTE)

    with meteor.Meteor() as aligner:  # It loads its tables while the rest is done.
        tokenized, hypotheses = ptb.tokenize_groups(references), ptb.tokenize(candidates)
        if not any(map(any, tokenized)):
            raise TpgnError("The reference captions hold no words. Check the captions file.")
        by_photo = dict(enumerate(tokenized)), {i: [text] for i, text in enumerate(hypotheses)}
        bleu, bleu_counts = _bleu(hypotheses, tokenized)
        cider = Cider().compute_score(*by_photo)[1]
        # To pycocoevalcap, an empty caption equals a reference that is all punctuation.
        rouge = Rouge().compute_score(*by_photo)[1] * [bool(text) for text in hypotheses]
        meteor_counts = aligner.counts(hypotheses, tokenized)
        values = [*bleu, aligner.corpus_score(meteor_counts), rouge.mean(), cider.mean()]
    named = dict(zip(METRICS, map(float, values), strict=True))
    return Scores(named, bleu_counts, meteor_counts, rouge, cider)


def _bleu(hypotheses: list[str], tokenized: list[list[str]]) -> tuple[list[float], np.ndarray]:
    scorer = BleuScorer(n=4)
    for pair in zip(hypotheses, tokenized, strict=True):
        scorer += pair
    counts = []
    for photo in scorer.ctest:
        length = photo["testlen"]
        _, closest = min((abs(other - length), other) for other in photo["reflen"])
        counts.append([*photo["correct"], *photo["guess"], length, closest])
    return scorer.compute_score(option="closest", verbose=0)[0], np.array(counts, float)


def _bleu_from_counts(counts: np.ndarray) -> np.ndarray:
    tiny, small = 1e-15, 1e-9  # pycocoevalcap's guards against zero.
    precisions = (counts[:, :4] + tiny) / (counts[:, 4:8] + small)
    brevity = np.exp(np.minimum(0, 1 - (counts[:, 9:] + small) / (counts[:, 8:9] + tiny)))
    return brevity * precisions.cumprod(axis=1) ** (1 / np.arange(1, 5))
