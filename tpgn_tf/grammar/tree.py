"""A constituency tree, and its form in Penn brackets."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

ROOT = "ROOT"


@dataclasses.dataclass(frozen=True, slots=True)
class Tree:
    """A phrase with its children, or a part of speech with its word."""

    label: str
    children: tuple["Tree", ...] = ()
    word: str | None = None

    def preorder(self) -> Iterator["Tree"]:
        """Yields every node, each before its children."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def words(self) -> list[str]:
        """The leaves, from left to right."""
        return [node.word for node in self.preorder() if node.word is not None]

    def with_words(self, words: Iterable[Sequence[str]]) -> "Tree":
        """Replaces each leaf's word by none or more. Any before the last become nouns."""
        remaining = iter(words)

        def replaced(node: Tree) -> list[Tree]:
            if node.word is None:
                children = tuple(new for child in node.children for new in replaced(child))
                return [Tree(node.label, children)] if children else []
            new = next(remaining)
            nouns = [Tree("NN", word=word) for word in new[:-1]]
            return nouns + [Tree(node.label, word=word) for word in new[-1:]]

        return replaced(self)[0]

    def __str__(self) -> str:
        inside = " ".join(map(str, self.children)) if self.word is None else escape(self.word)
        return f"({self.label} {inside})"


def escape(word: str) -> str:
    """Writes a word so that it can stand inside brackets."""
    return word.replace("(", "-LRB-").replace(")", "-RRB-")


def unescape(text: str) -> str:
    """The inverse of `escape`."""
    return text.replace("-LRB-", "(").replace("-RRB-", ")")
