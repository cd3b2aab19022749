"""Photos and their captions as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import jinja2

from tpgn_tf import files
from tpgn_tf.caption import Caption
from tpgn_tf.data.photos.photo_reader import PhotoSource, read_photo
from tpgn_tf.grammar.brackets import parse_tree
from tpgn_tf.grammar.drawing import draw_svg

_THUMBNAIL = (480, 480)


def thumbnail_url(photo: PhotoSource) -> str:
    """A small JPEG of the photo, as a data URL."""
    image, buffer = read_photo(photo), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(buffer, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_gallery(
    path: Path, title: str, entries: Iterable[tuple[str, Path | None, list[Caption]]]
) -> None:
    """Writes a card for each entry: a name, the photo if there is one, and its captions."""
    cards = [
        {
            "name": name,
            "picture": photo and thumbnail_url(photo),
            "captions": captions,
            "tree": captions and captions[0].tree and draw_svg(parse_tree(captions[0].tree)),
        }
        for name, photo, captions in entries
    ]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("tpgn_tf.inspection"), autoescape=True)
    files.write_text(path, pages.get_template("gallery.html").render(title=title, cards=cards))
