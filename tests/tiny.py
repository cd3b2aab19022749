"""A small world for the tests: generated captions and trees whose features give them away."""

import dataclasses

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.data.features.feature_store import FeatureStore, vector_key
from tpgn_tf.grammar.rules import Grammar
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.models import registry
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.text.tokenizer import detokenize
from tpgn_tf.text.vocabulary import Vocabulary
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec
from tpgn_tf.word_vectors.record import WordVectors

runtime.start_tensorflow()

from tpgn_tf.models import storage, weights  # noqa: E402

COLOURS, ANIMALS = ["red", "black", "white"], ["dog", "cat", "bird"]
WIDTH = 8
GIVEN = BackboneSpec(EXTERNAL)
ROLES = {"interchange": 1.0, "bias_spread": 0.0, "spread": 0.3, "epochs": 20}


def small(architecture="tpgn", **changes):
    """The settings of a run that is quick."""
    sizes = {"d": 5, "units": 12, "dropout": 0.1, "image_dropout": 0.1}
    config = registry.config({"architecture": architecture})
    own = {k: v for k, v in sizes.items() if k in config.fields() and k not in config.unused()}
    return {"architecture": architecture, "batch_size": 16} | own | changes


def trees(colour, animal):
    subject = f"(NP (DT a) (JJ {colour}) (NN {animal}))"
    return [
        f"(ROOT (S {subject} (VP (VBZ runs))))",
        f"(ROOT (S {subject} (VP (VBZ runs) (PP (IN on) (NP (DT the) (NN grass))))))",
        f"(ROOT (NP (NP {subject} (POS 's)) (NN toy)))",
    ]


def dataset(folder, animals=ANIMALS, backbone=GIVEN, width=WIDTH, seed=0):
    """Writes 54 training, 9 validation and 9 test photos, with three parsed captions each."""
    folder.mkdir(parents=True, exist_ok=True)
    random, photos, vectors = np.random.default_rng(seed), [], []
    for index in range(72):
        colour, animal = index % 3, index // 3 % 3
        vectors.append(0.05 * random.standard_normal(width).astype(np.float32))
        vectors[-1][[colour, 3 + animal]] += 1
        parsed = trees(COLOURS[colour], animals[animal])
        words = [parse_tree(tree).words() for tree in parsed]
        split = "train" if index < 54 else "val" if index < 63 else "test"
        texts, tokens = list(map(detokenize, words)), list(map(" ".join, words))
        photos.append(Photo(f"{index}.jpg", index, None, split, index, texts, tokens, parsed))
    FeatureStore(folder, backbone).append(list(map(vector_key, vectors)), vectors)
    vocabulary = Vocabulary.from_sentences((t.split() for p in photos for t in p.tokens), 1)
    Dataset(folder, backbone, vocabulary, photos).save()
    return Dataset.open(folder)


def spec(architecture="tpgn", **changes):
    parsed = [parse_tree(t) for c in COLOURS for a in ANIMALS for t in trees(c, a)]
    vocabulary = Vocabulary.from_sentences((tree.words() for tree in parsed), 1)
    grammar = Grammar.from_trees(parsed) if architecture in ("lr", "rrnn", "rrnn_g") else None
    made = ModelSpec(
        registry.config({"architecture": architecture, "d": 3, "units": 6}),
        vocabulary,
        GIVEN,
        WIDTH,
    )
    own = {key: changes.pop(key) for key in list(changes) if hasattr(made, key)}
    config = registry.config(dataclasses.asdict(made.config) | changes)
    defaults = {"config": config, "word_vectors": WordVectors(4), "grammar": grammar}
    return dataclasses.replace(made, **defaults | own)


def randomize(layer, seed=0, scale=0.5):
    """Gives every weight, biases and frozen tables too, a value that a wrong formula would show."""
    random = np.random.default_rng(seed)
    for weight in layer.weights:
        values = random.normal(0, scale, weight.shape)
        weight.assign(1.5 if weight.name == "scale" else values)
    return layer


def model(architecture="tpgn", seed=0, **changes):
    return randomize(storage.create(spec(architecture, **changes)), seed)


def arrays(checkpoint):
    return weights.values(checkpoint.model) | checkpoint.slots


def features(rows, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, WIDTH)).astype(np.float32)
