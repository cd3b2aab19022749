"""R-RNN's left-hand and right-hand dictionaries (Song and Chen, sections 3.2.1 and 5.2)."""

import collections
from collections.abc import Iterable, Iterator

import numpy as np

from tpgn_tf.grammar.tree import ROOT, Tree

Rule = tuple[str, tuple[str, ...]]

MIN_RULE_COUNT = 5
UNKNOWN = 0  # In both dictionaries. It is scored, and never generated.
EOP = 1  # The right-hand side of a part of speech: no children, and a word comes next.
IMPOSSIBLE = 10**6  # More words than any caption has.


def rule_at(node: Tree) -> Rule:
    """The rule that expands a node."""
    return node.label, tuple(child.label for child in node.children)


def rule_text(rule: Rule) -> str:
    """Such as "NP → DT NN"."""
    return f"{rule[0]} → {' '.join(rule[1]) or 'EOP'}"


class Grammar:
    """A set of rules, with the ids of their tags and of their right-hand sides.

    Attributes:
      tags: The left-hand dictionary.
      expansions: The right-hand dictionary. Each entry is a sequence of tags.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(dict.fromkeys(rules))
        self.tags = tuple(dict.fromkeys(["<unk>", ROOT, *(tag for tag, _ in self.rules)]))
        self.expansions = tuple(
            dict.fromkeys([("<unk>",), (), *(expansion for _, expansion in self.rules)])
        )
        self._tag_ids = {tag: index for index, tag in enumerate(self.tags)}
        expansion_ids = {expansion: index for index, expansion in enumerate(self.expansions)}
        self._expansion_ids = {rule: expansion_ids[rule[1]] for rule in self.rules}

    @classmethod
    def from_trees(cls, trees: Iterable[Tree], min_count: int = MIN_RULE_COUNT) -> "Grammar":
        """Keeps the rules that occur at least `min_count` times, commonest first."""
        counts = collections.Counter(rule_at(node) for tree in trees for node in tree.preorder())
        kept = [rule for rule, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda rule: (-counts[rule], rule)))

    def tag_id(self, tag: str) -> int:
        """The tag's place in the left-hand dictionary, or UNKNOWN."""
        return self._tag_ids.get(tag, UNKNOWN)

    def expansion_id(self, rule: Rule) -> int:
        """The place of the rule's right-hand side, or UNKNOWN if the rule was too rare."""
        return self._expansion_ids.get(rule, UNKNOWN)

    def fewest_words(self, max_depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The size of the smallest subtrees, which lets a decoder keep within its limits.

        Returns:
          by_tag: [levels, tags]. The fewest words under a tag, in a subtree of at most that many
            levels, its own included; IMPOSSIBLE if there is no such subtree.
          by_rule: [levels, tags, expansions]. The same, given the tag's right-hand side.
        """
        by_tag = np.full((max_depth + 1, len(self.tags)), IMPOSSIBLE, np.int32)
        by_rule = np.full((*by_tag.shape, len(self.expansions)), IMPOSSIBLE, np.int32)
        for levels in range(1, max_depth + 1):
            below = by_tag[levels - 1].tolist()
            for rule, expansion in self._expansion_ids.items():
                words = sum(below[self.tag_id(child)] for child in rule[1]) or 1
                by_rule[levels, self.tag_id(rule[0]), expansion] = min(words, IMPOSSIBLE)
            by_tag[levels] = by_rule[levels].min(axis=1)
        return by_tag, by_rule

    def derive(self, steps: Iterator[str | int], tag: str = ROOT) -> Tree:
        """Builds a tree from its pre-order steps: a word, or the id of a right-hand side."""
        step = next(steps)
        if isinstance(step, str):
            return Tree(tag, word=step)
        return Tree(tag, tuple(self.derive(steps, child) for child in self.expansions[step]))
