"""The BLLIP reranking parser (Charniak and Johnson, ACL 2005), an optional dependency."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import Tree, escape, parse_tree
from tpgn_tf.grammar.tree_file import normalise

NLTK_MODEL = "bllip_wsj_no_aux"
OVERPARSING = 21  # BLLIP's own default.
_BLLIP_MODELS = Path("~/.local/share/bllipparser")
_TREEBANK_BRACKETS = {"[": "-LRB-", "]": "-RRB-", "{": "-LCB-", "}": "-RCB-"}


def find_model(folder: Path | None) -> Path:
    """Checks that BLLIP is installed, and gives `folder` or else a model that was downloaded."""
    if not importlib.util.find_spec("bllipparser"):
        raise TpgnError(
            "The BLLIP parser is not installed. Run `pip install '.[parse]'` in tpgn-tf's folder; "
            "it needs a C++ compiler and a few minutes."
        )
    for candidate in [folder] if folder else _downloaded_models():
        if (candidate / "parser" / "terms.txt").is_file():
            return candidate
    problem = f"{folder}: has no parser/terms.txt" if folder else "No BLLIP model was found"
    raise TpgnError(
        f"{problem}. Run `python -m nltk.downloader {NLTK_MODEL}`, or point `parser_model` at the "
        "folder that holds a model's parser/ and reranker/."
    )


def _downloaded_models() -> Iterator[Path]:
    with contextlib.suppress(ImportError):
        import nltk.data

        yield from (Path(root, "models", NLTK_MODEL) for root in nltk.data.path)
    yield from sorted(_BLLIP_MODELS.expanduser().glob("*"))


class Parser:
    """A loaded model. BLLIP keeps it in global variables, so a process can hold only one.

    Args:
      overparsing: It searches this many times as long as its first parse took.
    """

    def __init__(self, model: Path, overparsing: int) -> None:
        import bllipparser

        try:
            self._parser = bllipparser.RerankingParser.from_unified_model_dir(str(model))
        except (ValueError, RuntimeError, OSError) as error:
            raise TpgnError(f"{model}: cannot be loaded ({error}). Download it again.") from None
        self._parser.set_parser_options(overparsing=overparsing)

    def parse(self, tokens: Sequence[str]) -> Tree | None:
        """The best tree whose leaves are exactly `tokens`, or None if the parser finds none."""
        parses = self._parser.parse(list(_as_treebank(tokens)))
        if not len(parses):
            return None
        tree = parse_tree(str(parses[0].ptb_parse))
        if len(tree.words()) != len(tokens):
            return None
        return normalise(tree.with_words([token] for token in tokens))


def _as_treebank(tokens: Sequence[str]) -> Iterator[str]:
    """Spells tokens as the model's training text does: in ASCII, and with paired quotes."""
    in_quotes = False
    for token in tokens:
        if token == '"':
            yield "''" if in_quotes else "``"
            in_quotes = not in_quotes
        else:
            ascii_token = "".join(c if c.isascii() and c.isprintable() else "x" for c in token)
            yield _TREEBANK_BRACKETS.get(token, escape(ascii_token[:50]))
