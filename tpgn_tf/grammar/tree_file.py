"""Reads the trees that any parser wrote, and brings them into one form."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import MAX_DEPTH, ROOT, Tree, parse_tree
from tpgn_tf.io import text_files
from tpgn_tf.io.text_files import split_lines
from tpgn_tf.text import tokenizer

_ROOT_LABELS = {ROOT, "TOP", "S1", ""}
_TRACE = "-NONE-"
_UNKNOWN_TAG = "X"
_FUNCTION_TAGS = re.compile(r"(?<=[^-])[-=].*")
_TREEBANK_SPELLINGS = {
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},
    **{"``": '"', "''": '"', "`": "'"},
}
_KEY = re.compile(r"\s*+([^\s(][^\t]*|[^\t]*#\d+ *)\t|\s*+([^\s(]\S*#\d+) ")
_SPREADSHEET_CELL = re.compile(r'"(\(.*\))"\s*')
_NO_PARSE = re.compile(r"\s*\(\s*(?:\(\s*\)\s*)?\)\s*")


class KeyedTree(NamedTuple):
    """A normalised tree, and the photo that its key names, if it has a key."""

    photo: str | None
    tree: Tree


def read_trees(path: Path) -> Iterator[KeyedTree]:
    """Yields a file's trees, each on one line or several, and each after an optional key and tab.

    The `(())` that a parser writes where it has failed is passed over.

    Raises:
      TpgnError: With the line on which the faulty tree starts.
    """
    if not path.is_file():
        raise TpgnError(f"{path}: no such file. Point `trees` at a file of Penn brackets.")
    for number, key, text in _records(split_lines(text_files.read_text(path)), path):
        if _NO_PARSE.fullmatch(text):
            continue
        try:
            tree = normalise(parse_tree(text))
            if text.count("(") >= MAX_DEPTH:
                parse_tree(str(tree))  # The root that was added counts towards the depth.
        except TpgnError as error:
            raise TpgnError(f"{path}, line {number}: {error}") from None
        yield KeyedTree(key and re.sub(r"#\d+$", "", key.strip(' "')), tree)


def normalise(tree: Tree) -> Tree:
    """Roots a tree at ROOT, and drops its function tags, its traces and its final full stop.

    The leaves are spelled as `tokenize` spells them. One that it splits becomes several siblings.

    >>> print(normalise(parse_tree("( (NP-SBJ (DT A) (NN dog) (. .)))")))
    (ROOT (NP (DT a) (NN dog)))

    Raises:
      TpgnError: No word is left.
    """
    while tree.label.upper() in _ROOT_LABELS and len(tree.children) == 1:
        tree = tree.children[0]
    is_root = tree.label.upper() in _ROOT_LABELS and tree.word is None
    tops = tree.children if is_root else (tree,)
    nodes = _without_full_stop(tuple(node for top in tops for node in _respelled(top)))
    if not nodes:
        raise TpgnError("the tree has no words. Remove it.")
    return Tree(ROOT, nodes)


def _records(lines: list[str], path: Path) -> Iterator[tuple[int, str | None, str]]:
    """Gathers lines until their brackets balance."""
    start, key, depth = 0, None, 0
    gathered: list[str] = []
    for number, line in enumerate(lines, start=1):
        if not gathered:
            start, key = number, None
            if match := _KEY.match(line):
                key, line = match[1] or match[2], line[match.end() :]
            if quoted := _SPREADSHEET_CELL.fullmatch(line):
                line = quoted[1].replace('""', '"')
            if not line.strip() or (line.startswith("#") and not key):
                continue
        elif "#" in line and (match := _KEY.match(line)) and re.search(r"#\d+\s*$", match[0]):
            break
        gathered.append(line)
        depth += line.count("(") - line.count(")")
        if depth <= 0:
            yield start, key, " ".join(gathered)
            gathered, depth = [], 0
    if gathered:
        raise TpgnError(
            f"{path}, line {start}: the tree leaves a `(` open. Close it, and write a bracket that "
            "is a word as -LRB- or -RRB-."
        )


def _respelled(node: Tree) -> tuple[Tree, ...]:
    if node.word is not None:
        return _leaves(node.label, node.word)
    children: list[Tree] = []
    for child in node.children:
        children += _respelled(child)
    if not children or node.label.upper() in _ROOT_LABELS:
        return tuple(children)
    return (Tree(_label(node.label), tuple(children)),)


@functools.lru_cache(maxsize=2**16)
def _leaves(tag: str, word: str) -> tuple[Tree, ...]:
    if tag == _TRACE:
        return ()
    word = _TREEBANK_SPELLINGS.get(word.lower(), word.replace("\\/", "/").replace("\\*", "*"))
    return tuple(Tree(_label(tag), word=token) for token in tokenizer.split_word(word))


@functools.lru_cache(maxsize=2**12)
def _label(label: str) -> str:
    if label.upper() in _ROOT_LABELS:
        return _UNKNOWN_TAG
    return label if label.startswith("-") else _FUNCTION_TAGS.sub("", label)


def _without_full_stop(nodes: tuple[Tree, ...]) -> tuple[Tree, ...]:
    for end in reversed(range(len(nodes))):
        last = nodes[end]
        if last.word is not None and last.word not in tokenizer.FULL_STOPS:
            return nodes[: end + 1]
        if children := _without_full_stop(last.children):
            return (*nodes[:end], Tree(last.label, children))
    return ()
