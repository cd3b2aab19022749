"""Has a model read given captions of one photo: for their scores, or for a trace."""

from collections.abc import Sequence

import numpy as np

from tpgn_tf.data import order
from tpgn_tf.data.dataset import MAX_WORDS, Photo
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.tree import Tree
from tpgn_tf.grammar.tree_file import normalise
from tpgn_tf.models.base import Captioner
from tpgn_tf.models.examples import Examples
from tpgn_tf.results import Caption, Score, Trace
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import UNKNOWN

Given = str | Caption

_BATCH_SIZE = 256


def scores(model: Captioner, features: np.ndarray, captions: Sequence[Given]) -> list[Score]:
    """Scores each caption against one photo's features, [width]."""
    read = [_read(model, caption) for caption in captions]
    examples, found = _examples(model, features, read), {}
    for batch in order.by_length(examples.words.lengths, _BATCH_SIZE, np.arange(len(read))):
        parts = {
            kind: (-part.values.numpy().astype(float), part.rows.numpy())
            for kind, part in model.cross_entropy(examples.batch(batch)).items()
        }
        for row, index in enumerate(batch):
            words, own = read[index][0], {k: v[rows == row] for k, (v, rows) in parts.items()}
            ids = model.spec.vocabulary.encode(words)
            found[index] = Score(
                str(captions[index]),
                float(sum(values.sum() for values in own.values())),
                words,
                tuple(own["words"][: len(words)].tolist()),
                tuple(dict.fromkeys(w for w, i in zip(words, ids, strict=True) if i == UNKNOWN)),
            )
    return [found[index] for index in range(len(read))]


def trace(model: Captioner, features: np.ndarray, caption: Given) -> Trace:
    """The values behind one caption. Those of the end token's step are left out."""
    words, tree = _read(model, caption)
    batch = _examples(model, features, [(words, tree)]).batch(np.arange(1))
    values = model.trace(batch | {"words": batch["words"][:, : len(words)]})
    arrays = {name: np.array(value) for name, value in values.items()}
    nodes = tuple(node.label for node in tree.preorder()) if tree else ()
    return Trace(words, arrays, model.spec.vocabulary.tokens, nodes)


def _read(model: Captioner, caption: Given) -> tuple[tuple[str, ...], Tree | None]:
    if not isinstance(caption, str | Caption):
        raise TypeError(f"A caption is text or a Caption, not {type(caption).__name__}.")
    tree = None
    if model.spec.grammar:
        brackets = (caption.tree or "") if isinstance(caption, Caption) else caption
        if not brackets.lstrip().startswith("("):
            raise TpgnError(
                f"An R-RNN reads a caption with its tree, and {str(caption)[:60]!r} has none. Give "
                "Penn brackets, as `tpgn parse` makes them."
            )
        tree = normalise(parse_tree(brackets))
        words = tuple(tree.words())
    else:
        own = isinstance(caption, Caption) and caption.words
        words = own or tuple(tokenize(str(caption), model.spec.vocabulary))
    if not 0 < len(words) <= MAX_WORDS:
        raise TpgnError(
            f"{str(caption)[:60]!r} has {len(words)} words. Give a caption of 1 to {MAX_WORDS}."
        )
    return words, tree


def _examples(
    model: Captioner, features: np.ndarray, read: Sequence[tuple[tuple[str, ...], Tree | None]]
) -> Examples:
    tokens, trees = [" ".join(w) for w, _ in read], [str(t) if t else None for _, t in read]
    return model.examples(features[None], [Photo("", "", None, "test", 0, tokens, tokens, trees)])
