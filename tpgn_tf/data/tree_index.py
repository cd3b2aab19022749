"""Finds each caption's tree: the one with its words as leaves, case and punctuation aside."""

import itertools
from collections.abc import Iterable, Sequence

import regex

from tpgn_tf.data import photo_names
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.grammar.tree_file import KeyedTree

_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


class TreeIndex:
    """Normalised trees by their words. They are held in brackets, which takes far less memory."""

    def __init__(self, trees: Iterable[KeyedTree]) -> None:
        self._by_words: dict[str, str] = {}
        self._by_letters: dict[str, str] = {}
        self._other_parses: dict[tuple[str, str], str] = {}
        for photo, tree in trees:
            words, brackets = " ".join(tree.words()), str(tree)
            self._by_letters.setdefault(_letters(words), brackets)
            if self._by_words.setdefault(words, brackets) != brackets and photo:
                self._other_parses.setdefault((photo_names.canonical(photo), words), brackets)

    def find(self, photo: str, tokens: Sequence[str]) -> str | None:
        """The caption's tree in brackets. Of several, one whose key names the photo comes first."""
        words = " ".join(tokens)
        if exact := self._by_words.get(words):
            return self._other_parses.get((photo_names.canonical(photo), words), exact)
        close = self._by_letters.get(_letters(words))
        return close and str(_with_whole_tokens(parse_tree(close), tokens))


def _letters(words: str) -> str:
    return _NOT_LETTERS.sub("", words) or words


def _with_whole_tokens(tree: Tree, tokens: Sequence[str]) -> Tree:
    """Joins the leaves into which a parser cut one token, as `t - shirt` or `can not`."""
    leaves, cut = tree.words(), set(tokens) - set(tree.words())
    longest = max(map(len, cut), default=0)
    words: list[Sequence[str]] = []
    while len(words) < len(leaves):
        runs = list(itertools.accumulate(leaves[len(words) : len(words) + max(longest, 1)]))
        extra = max((at for at, run in enumerate(runs) if run in cut), default=0)
        words += [*[()] * extra, [runs[extra]]]
    return tree.with_words(words)
