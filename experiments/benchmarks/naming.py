"""Measures how often captions name a photo's thing, and what that costs in CIDEr.

    tpgn benchmark naming [--model=M] --things=DIR --labels=FILE --data_dir=DIR [--split=val]

Each figure is given with naming and without it.
"""

import collections
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import tpgn_tf
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.evaluation.cider import CiderD, scored_tokens
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks.things import LABELS_HELP, THINGS_HELP, labelled, names_it
from tpgn_tf.naming.kinds import COLOURS

_MODEL = flags.model()
_THINGS = flags.DEFINE_string("things", "", THINGS_HELP)
_LABELS = flags.DEFINE_string("labels", "", LABELS_HELP)
_DATA_DIR = flags.data_dir()
_SPLIT = flags.split("val")


def on_things(model: Any, features: np.ndarray, labels: list[str]) -> dict[str, Any]:
    """A caption's frame is what is left without its colours, and with one mark for every noun."""
    figures: dict[str, Any] = {"photos": len(labels)}
    marks = dict.fromkeys(model.decoder.nouns.index, "X") | {"an": "a"}
    marks |= dict.fromkeys(COLOURS.split(), "")
    for key, captions in _with_and_without(model, features).items():
        hits = np.array(
            [names_it(c.text, names) for c, names in zip(captions, labels, strict=True)]
        )
        surest = np.argsort([-c.confidence for c in captions])[: len(captions) // 3]
        frames = (" ".join(filter(None, (marks.get(w, w) for w in c.words))) for c in captions)
        [(frame, count)] = collections.Counter(frames).most_common(1)
        figures[key] = {
            "named": hits.mean(),
            "named_in_surest_third": hits[surest].mean(),
            "mean_words": np.mean([len(c.text.split()) for c in captions]),
            "commonest_frame": [frame, count / len(captions)],
        }
    tags = [[word for word, _ in model.tags(row, 5)] for row in features]
    for n in (1, 5):
        pairs = zip(tags, labels, strict=True)
        hits = np.array([any(names_it(tag, names) for tag in best[:n]) for best, names in pairs])
        figures[f"named_by_{n}_tags"] = hits.mean()
    return figures


def on_captions(model: Any, features: np.ndarray, references: list[list[str]]) -> dict[str, Any]:
    cider, found = CiderD.of_tokenized(references), _with_and_without(model, features)
    figures: dict[str, Any] = {"photos": len(references)}
    for key, captions in found.items():
        words = (" ".join(caption.words).split() for caption in captions)
        scores = [cider.score(i, scored_tokens(each)) for i, each in enumerate(words)]
        correlation = spearmanr(scores, [caption.confidence for caption in captions]).statistic
        figures[key] = {"cider": np.mean(scores), "rank_correlation_with_confidence": correlation}
    figures["rewritten"] = np.mean([a.text != b.text for a, b in zip(*found.values(), strict=True)])
    return figures


def _with_and_without(model: Any, features: np.ndarray) -> dict[str, list[tpgn_tf.Caption]]:
    return {
        key: [best for [best] in model.caption_features(features, naming=naming)]
        for key, naming in (("with", True), ("without", False))
    }


def main(_: list[str]) -> None:
    command.need(_THINGS, _LABELS, _DATA_DIR)
    things, dataset = Dataset.open(Path(_THINGS.value)), Dataset.open(Path(_DATA_DIR.value))
    found, labels = labelled(things, Path(_LABELS.value), _SPLIT.value)
    model, photos = tpgn_tf.load(_MODEL.value), dataset.split(_SPLIT.value)
    for source in (things, dataset):
        model.keras_model.spec.require_features_of(source, _MODEL.value)
    model.tags(things.features_of(found)[0])  # Refuses a model that names nothing.
    report = {
        "things": on_things(model, things.features_of(found), labels),
        "captions": on_captions(model, dataset.features_of(photos), [p.tokens for p in photos]),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    command.run(main)
