"""Photos and their captions as one self-contained HTML page."""

import base64
import dataclasses
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from tpgn_tf import files
from tpgn_tf.caption import Caption
from tpgn_tf.data.photos.photo_reader import PhotoSource, read_photo
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_svg

_THUMBNAIL = (480, 480)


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


def thumbnail_url(photo: PhotoSource) -> str:
    """A small JPEG of the photo, as a data URL."""
    image, buffer = read_photo(photo), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(buffer, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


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
