"""Photos and their captions as one self-contained HTML page."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_svg
from tpgn_tf.io import files
from tpgn_tf.results import Caption
from tpgn_tf.vision.photo_reader import thumbnail_url


@dataclasses.dataclass(frozen=True)
class Card:
    """One photo, with its captions or the reason that it has none.

    Attributes:
      steps: How the first caption was written; see `Writing.steps`.
    """

    name: str
    photo: Path | None = None
    captions: Sequence[Caption] = ()
    steps: Sequence[dict[str, Any]] = ()
    error: str = ""


def write_gallery(
    path: Path, title: str, cards: Iterable[Card], length_penalty: float | None = None
) -> None:
    """With the `length_penalty` that ranked them, several captions show their scores."""

    def score(caption: Caption) -> float:
        tree = caption.tree and parse_tree(caption.tree)
        actions = len(list(tree.preorder())) if tree else len(caption.words) + 1
        return caption.log_prob / actions ** (length_penalty or 0)

    pages = jinja2.Environment(loader=jinja2.PackageLoader("tpgn_tf.inspection"), autoescape=True)
    page = pages.get_template("gallery.html").render(
        title=title,
        cards=cards,
        length_penalty=length_penalty,
        score=score,
        thumbnail=thumbnail_url,
        draw=lambda brackets: draw_svg(parse_tree(brackets)),
    )
    files.write_text(path, page)
