"""Reads one tree in Penn brackets."""

import functools
import re

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import Tree, unescape

MAX_DEPTH = 200

# A whole leaf, the opening of a phrase, a closing bracket, or a word that stands where none should.
_PIECE = re.compile(r"\(\s*+[^\s()]++\s++[^\s()]++\s*+\)|\(\s*+[^\s()]*+|\)|[^\s()]++")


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
