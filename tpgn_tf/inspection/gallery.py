"""Photos and their captions as one self-contained HTML page, to which later runs add."""

import contextlib
import hashlib
import html
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.grammar.drawing import draw_svg
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.io import files
from tpgn_tf.results import Caption
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.vision.photo_reader import thumbnail_url
from tpgn_tf.writers.rows import Row, Source, captions_of, tags_text

# Users' text is escaped, so none of it fits these.
_CARD = re.compile(r'<figure id="photo-(\w+)" data-shows="(\w+)".*?</figure>', re.DOTALL)
_SOURCE = re.compile(r'<span id="source">(.*?)</span>', re.DOTALL)
_CHECKSUM = "<!-- tpgn-tf gallery "


class Gallery:
    """Use it under `files.lock_file(path)`.

    The page ends with a digest of itself. One without it is a person's, or has their edits.

    Args:
      overwrite: Replace the page, whatever it is. Otherwise its photos are kept.
      are_paths: If false, the images are names from a file of features, and have no picture.

    Attributes:
      length_penalty: The one that ranked several captions, which then show their scores.
    """

    def __init__(
        self, path: Path, source: Source, overwrite: bool = False, are_paths: bool = True
    ) -> None:
        self._path, self._source, self._are_paths = path, source, are_paths
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
        self._page, self._card = map(pages.get_template, ["gallery.html", "card.html"])
        self._cards = {} if overwrite else self._read()
        self._changed = False
        self.length_penalty: float | None = None

    def shows(self, image: str, rows: Sequence[Row]) -> bool:
        """Whether the page has this photo, with these captions."""
        return f'data-shows="{_contents(rows)}"' in self._cards.get(self._id(image), "")

    def add(self, image: str, rows: Sequence[Row], steps: Sequence[dict[str, Any]] = ()) -> None:
        """The `steps` tell how the first caption was written; see `Writing.steps`."""
        thumbnail = None
        with contextlib.suppress(TpgnError):  # The photo has gone since.
            thumbnail = thumbnail_url(image) if self._are_paths else None
        self._changed = True
        self._cards[self._id(image)] = self._card.render(
            id=self._id(image),
            shows=_contents(rows),
            name=image,
            thumbnail=thumbnail,
            captions=captions_of(rows),
            withheld=rows[0].get("withheld"),
            tags=tags_text(rows[0]),
            steps=steps,
            score=None if self.length_penalty is None else self._score,
            draw=lambda brackets: draw_svg(parse_tree(brackets)),
        )

    def add_error(self, image: str, error: str) -> None:
        """It stays on the page until the next run, and displaces no captions."""
        if (card := self._id(image)) not in self._cards:
            self._cards[card] = self._card.render(id=card, name=image, error=error)

    def finish(self) -> None:
        """A run that has added no caption leaves the page as it was."""
        if self._changed:
            page = self._page.render(
                source=self._source, cards=self._cards.values(), length_penalty=self.length_penalty
            )
            files.write_text(self._path, _with_checksum(page + "\n"))

    def _read(self) -> dict[str, str]:
        text = self._path.read_bytes().decode(errors="replace") if self._path.exists() else ""
        if not text:
            return {}
        source = _SOURCE.search(text)
        if not source or text != _with_checksum(text.rpartition(_CHECKSUM)[0]):
            raise UsageError(
                f"`html={self._path}` exists, and is not a gallery as this version writes it. "
                + files.REPLACE
            )
        if _digest(theirs := html.unescape(source[1])) != _digest(str(self._source)):
            raise self._source.refusal(self._path, theirs)
        return {card[1]: card[0] for card in _CARD.finditer(text)}

    def _id(self, image: str) -> str:
        """The same for every path to a photo, so that links to its card last."""
        if self._are_paths:
            image = str(files.real_path(Path(image).parent) / Path(image).name)
            with contextlib.suppress(ValueError):  # It is on another drive.
                image = os.path.relpath(image, files.real_path(self._path).parent)
        return _digest(image)

    def _score(self, caption: Caption) -> float:
        tree = caption.tree and parse_tree(caption.tree)
        actions = len(list(tree.preorder())) if tree else len(tokenize(caption.text)) + 1
        return caption.log_prob / actions ** (self.length_penalty or 0)


def _contents(rows: Sequence[Row]) -> str:
    return _digest(repr([[caption.text for caption in captions_of(rows)], tags_text(rows[0])]))


def _with_checksum(page: str) -> str:
    return f"{page}{_CHECKSUM}{_digest(page)} -->\n"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]
