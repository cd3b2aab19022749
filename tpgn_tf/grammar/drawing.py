"""Draws a tree from the root down, with the caption along the bottom."""

import collections
import dataclasses
import html
from collections.abc import Iterator

import wcwidth

from tpgn_tf.grammar.tree import Tree

_GAP = 2
# Indexed by which of its sides a line leaves through: 8 up, 4 down, 2 left, 1 right.
_BOX = " ╶╴─╷┌┐┬╵└┘┴│├┤┼"
_UP, _DOWN, _LEFT, _RIGHT = 8, 4, 2, 1
# In pixels. A monospace character is about 0.6 of the font's size wide.
_FONT, _COLUMN, _LEVEL, _MARGIN = 13, 8, 34, 8


@dataclasses.dataclass(frozen=True)
class _Node:
    """A label or a word, centred on a character column. Words are on level 0."""

    text: str
    column: int
    level: int
    children: tuple["_Node", ...] = ()

    def walk(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def draw_text(tree: Tree) -> str:
    """Draws with box characters, for a terminal.

    >>> from tpgn_tf.grammar.tree import parse_tree
    >>> print(draw_text(parse_tree("(NP (DT the) (NN dog))")))
       NP
     ┌─┴──┐
     DT   NN
     │    │
    the  dog
    """
    root, _ = _place(tree, 0)
    rows: list[dict[int, str]] = [{} for _ in range(2 * root.level + 1)]
    for node in root.walk():
        rows[2 * node.level][node.column - _left_of_centre(node.text)] = node.text
        if node.children:
            rows[2 * node.level - 1].update(_fork(node))
        for child in node.children:
            for row in rows[2 * child.level + 1 : 2 * node.level - 1]:
                row[child.column] = _BOX[_UP | _DOWN]
    return "\n".join(map(_line, reversed(rows)))


def draw_svg(tree: Tree) -> str:
    """Draws an `<svg>` element that needs no styles and takes the colour of the text around it."""
    root, columns = _place(tree, 0)
    width, height = columns * _COLUMN + 2 * _MARGIN, root.level * _LEVEL + _FONT + 2 * _MARGIN

    def x(node: _Node) -> int:
        return _MARGIN + node.column * _COLUMN + _COLUMN // 2

    def baseline(level: int) -> int:
        return _MARGIN + _FONT - 2 + (root.level - level) * _LEVEL

    lines, texts = [], []
    for node in root.walk():
        style = ' opacity=".75"' if node.children else ' font-weight="bold"'
        y = baseline(node.level)
        texts.append(f'<text x="{x(node)}" y="{y}"{style}>{html.escape(node.text)}</text>')
        lines += [
            f"M{x(node)} {y + 4}v8H{x(child)}V{baseline(child.level) - _FONT}"
            for child in node.children
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{html.escape(str(tree))}" '
        f'font-family="monospace" font-size="{_FONT}" text-anchor="middle" fill="currentColor">'
        f'<path d="{"".join(lines)}" fill="none" stroke="currentColor" opacity=".5"/>'
        f"{''.join(texts)}</svg>"
    )


def _place(tree: Tree, left: int) -> tuple[_Node, int]:
    """Lays a tree out from the column `left` on. Gives its top, and the first column after it."""
    left_half = _left_of_centre(tree.label)
    if tree.word is not None:
        column = left + max(left_half, _left_of_centre(tree.word))
        word = _Node(tree.word, column, 0)
        tag = _Node(tree.label, column, 1, (word,))
        return tag, max(_end(word), _end(tag))
    children, right = [], left - _GAP
    for subtree in tree.children:
        child, right = _place(subtree, right + _GAP)
        children.append(child)
    column = (children[0].column + children[-1].column) // 2 if children else left + left_half
    if len(children) % 2 and abs(children[len(children) // 2].column - column) <= _GAP:
        column = children[len(children) // 2].column  # A straight line reads better than a kink.
    level = 1 + max((child.level for child in children), default=0)
    node = _shifted(_Node(tree.label, column, level, tuple(children)), left + left_half - column)
    return node, max(right + node.column - column, _end(node))


def _shifted(node: _Node, columns: int) -> _Node:
    """Moves a subtree to the right, where its label would stick out on the left."""
    if columns <= 0:
        return node
    children = tuple(_shifted(child, columns) for child in node.children)
    return _Node(node.text, node.column + columns, node.level, children)


def _fork(node: _Node) -> dict[int, str]:
    sides = collections.defaultdict(int, {node.column: _UP})
    for child in node.children:
        sides[child.column] |= _DOWN
    for column in range(min(sides), max(sides)):
        sides[column] |= _RIGHT
        sides[column + 1] |= _LEFT
    return {column: _BOX[side] for column, side in sides.items()}


def _line(pieces: dict[int, str]) -> str:
    parts, end = [], 0
    for column, text in sorted(pieces.items()):
        parts += [" " * (column - end), text]
        end = column + _width(text)
    return "".join(parts)


def _end(node: _Node) -> int:
    return node.column - _left_of_centre(node.text) + max(_width(node.text), 1)


def _left_of_centre(text: str) -> int:
    return max(_width(text) - 1, 0) // 2


def _width(text: str) -> int:
    """How many columns of a terminal the text fills."""
    width = wcwidth.wcswidth(text)
    return len(text) if width < 0 else width
