"""Turns a given caption into what a model reads for it. Imports no TensorFlow."""

import itertools
from typing import NamedTuple

import numpy as np

from tpgn_tf.data.dataset import MAX_WORDS
from tpgn_tf.decoding.captions import BaseDecoder
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.grammar.tree_file import normalise
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.results import Caption
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.text.vocabulary import UNKNOWN

Given = str | Caption


class Reading(NamedTuple):
    """A caption's `words`, and what the model reads for it: an open noun has a stand-in."""

    words: tuple[str, ...]
    own_words: tuple[str, ...]
    tree: Tree | None
    features: np.ndarray


def read(
    spec: ModelSpec, features: np.ndarray, caption: Given, decoder: BaseDecoder | None = None
) -> Reading:
    """With the model's `decoder`, the caption may have its open nouns."""
    words, tree = _parsed(spec, caption)
    if not decoder or not decoder.open_nouns:
        return Reading(words, words, tree, features)
    written = caption.words if isinstance(caption, Caption) else ()
    tokens = written if " ".join(written) == " ".join(words) else decoder.joined(words)
    ids = decoder.encode(tokens)
    if max(ids) < (size := len(spec.vocabulary)):
        return Reading(words, words, tree, features)
    [own_ids], [features] = map(np.asarray, decoder.read([ids], features[None]))
    pairs = zip(tokens, own_ids, strict=True)
    own_words = tuple(token if i == UNKNOWN else decoder.tokens[i] for token, i in pairs)
    if tree:  # A noun of several leaves is read at its last.
        split = str.split if tokens is written else tokenize
        sizes = (
            len(split(token)) if i >= size else 1 for token, i in zip(tokens, ids, strict=True)
        )
        leaves = ([()] * (n - 1) + [(word,)] for n, word in zip(sizes, own_words, strict=True))
        tree = tree.with_words(itertools.chain.from_iterable(leaves))
    return Reading(tokens, own_words, tree, features)


def _parsed(spec: ModelSpec, caption: Given) -> tuple[tuple[str, ...], Tree | None]:
    if not isinstance(caption, str | Caption):
        raise TypeError(f"A caption is text or a Caption, not {type(caption).__name__}.")
    tree = None
    if spec.grammar:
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
        words = own or tuple(tokenize(str(caption), spec.vocabulary))
    if not 0 < len(words) <= MAX_WORDS:
        raise TpgnError(
            f"{str(caption)[:60]!r} has {len(words)} words. Give a caption of 1 to {MAX_WORDS}."
        )
    return words, tree
