"""Parsed captions as arrays, in batches that R-RNN can run one level of all trees at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tpgn_tf.data.dataset import Photo
from tpgn_tf.grammar.rules import Grammar, rule_at
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.models.examples import Batch, Examples, Ragged
from tpgn_tf.text.vocabulary import Vocabulary

_FIELDS = 5  # What `_describe` gives for a node.


def trees_of(photos: Sequence[Photo]) -> Iterator[Tree]:
    """The trees of those captions that have one."""
    return (parse_tree(text) for photo in photos for text in photo.trees if text)


class TreeExamples(Examples):
    """Examples whose "words" are the leaves, with no end token.

    A batch also describes the nodes of all its trees, sorted by depth and then in pre-order:

      "tags", "expansions": [nodes]. The node's rule, in the two dictionaries.
      "trees", "positions": [nodes]. Its row in the batch, and how many words come before it.
      "parents": [nodes]. Its parent's place within the level above; 0 for a root.
      "levels": [depth + 1]. Where each level starts.
      "leaves": [real words]. Each word's part-of-speech node.
      "preorder": [nodes]. The nodes, tree after tree, in the order that they are generated.
    """

    def __init__(
        self,
        features: np.ndarray,
        rows: Sequence[int],
        trees: Iterable[Tree],
        vocabulary: Vocabulary,
        grammar: Grammar,
    ) -> None:
        sentences, nodes = [], []
        for tree in trees:
            sentences.append(vocabulary.encode(tree.words()))
            nodes.append(np.array(_describe(tree, grammar), np.int32))
        super().__init__(features, rows, sentences)
        counts = np.array([len(tree) for tree in nodes], np.int32)
        table = np.concatenate(nodes) if nodes else np.zeros((0, _FIELDS), np.int32)
        self.nodes = Ragged(table, np.cumsum(counts) - counts, counts)

    @property
    def expansions(self) -> np.ndarray:
        """Every node's right-hand side."""
        return self.nodes.values[:, 1]

    def batch(self, indices: np.ndarray) -> Batch:
        counts = self.nodes.lengths[indices]
        trees = np.repeat(np.arange(len(indices)), counts)
        firsts = (np.cumsum(counts) - counts)[trees]
        chosen = self.nodes.starts[indices][trees] + np.arange(len(trees)) - firsts
        tags, expansions, position, depths, parents = self.nodes.values[chosen].T
        is_leaf = np.append(depths[1:] <= depths[:-1], True)[: len(depths)]

        order = np.argsort(depths, kind="stable")
        place = np.argsort(order)
        levels = np.append(0, np.cumsum(np.bincount(depths, minlength=1)))
        parents = np.where(depths > 0, place[parents + firsts] - levels[depths - 1], 0)
        by_node = {
            "tags": tags,
            "expansions": expansions,
            "trees": trees,
            "positions": position,
            "parents": parents,
        }
        arrays = {name: values[order] for name, values in by_node.items()}
        arrays |= {"levels": levels, "leaves": place[is_leaf], "preorder": place}
        return super().batch(indices) | {name: a.astype(np.int32) for name, a in arrays.items()}


def _describe(tree: Tree, grammar: Grammar) -> list[tuple[int, ...]]:
    """Each node in pre-order: its tag, expansion, words before it, depth and parent's index."""
    nodes: list[tuple[int, ...]] = []
    stack, position = [(tree, 0, 0)], 0
    while stack:
        node, depth, parent = stack.pop()
        stack.extend((child, depth + 1, len(nodes)) for child in reversed(node.children))
        tag, expansion = grammar.tag_id(node.label), grammar.expansion_id(rule_at(node))
        nodes.append((tag, expansion, position, depth, parent))
        position += node.word is not None
    return nodes
