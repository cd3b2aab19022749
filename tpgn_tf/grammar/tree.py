"""A constituency tree, and its form in Penn brackets."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from tpgn_tf.errors import TpgnError

ROOT = "ROOT"
MAX_DEPTH = 200

# A whole leaf, the opening of a phrase, a closing bracket, or a word that stands where none should.
_PIECE = re.compile(r"\(\s*+[^\s()]++\s++[^\s()]++\s*+\)|\(\s*+[^\s()]*+|\)|[^\s()]++")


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


def parse_tree(text: str) -> Tree:
    """The inverse of `str(tree)`. Any white space may stand between the pieces.

    >>> parse_tree("(NP (DT a) (NN dog))").words()
    ['a', 'dog']

    Raises:
      TpgnError: The text is not exactly one tree, or it nests deeper than MAX_DEPTH.
    """
    above: list[tuple[str, list[Tree]]] = []
    nodes: list[Tree] = []
    for piece in _PIECE.findall(text):
        if piece == ")":
            if not above:
                raise TpgnError("the tree has a `)` too many. Remove it.")
            label, siblings = above.pop()
            siblings.append(Tree(label, tuple(nodes)))
            nodes = siblings
        elif piece[0] != "(":
            raise TpgnError(
                f"{piece[:40]!r} stands outside a leaf. Write each word with its tag, as (NN dog)."
            )
        elif len(above) == MAX_DEPTH:
            raise TpgnError(f"the tree nests deeper than the limit of {MAX_DEPTH}. Remove it.")
        elif piece[-1] == ")":
            nodes.append(_leaf(piece))
        else:
            above.append((piece[1:].lstrip(), nodes))
            nodes = []
    if above:
        raise TpgnError(f"the tree leaves {len(above)} `(` open. Close each with a `)`.")
    if len(nodes) != 1:
        raise TpgnError(f"expected one tree, such as (NP (DT a) (NN dog)), but found {len(nodes)}.")
    return nodes[0]


@functools.lru_cache(maxsize=2**16)
def _leaf(piece: str) -> Tree:
    """Trees are immutable, so they share their leaves."""
    tag, word = piece[1:-1].split()
    return Tree(tag, word=unescape(word))
