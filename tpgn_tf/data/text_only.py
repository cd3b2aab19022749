"""Chooses the captions without a photo that a data set will train on."""

from collections.abc import Sequence
from pathlib import Path

from tpgn_tf.data import photo_names
from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.captions.reader import read_sentences
from tpgn_tf.data.dataset import MAX_WORDS, Photo
from tpgn_tf.data.left_out import LeftOut
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.text.tokenizer import tokenize


def read_text_only(
    paths: Sequence[Path], photos: Sequence[Photo], left_out: LeftOut, encoding: str
) -> list[list[str]]:
    """Gives tokenized captions, in a group for each absent photo.

    Nothing that could give away a validation or test photo is kept: neither the captions of one of
    `photos` or of a held-out split, nor a nameless line that only such a photo has.
    """
    names = {photo_names.stem(photo.name) for photo in photos}
    held_out = {tokens for photo in photos if photo.split != "train" for tokens in photo.tokens}
    held_out -= {tokens for photo in photos if photo.split == "train" for tokens in photo.tokens}

    def usable(entry: CaptionedPhoto, source: str) -> list[str]:
        if entry.name and photo_names.stem(entry.name) in names:
            left_out.add("text of a photo that is here", entry.name, entry.captions)
            return []
        kept = []
        for caption in entry.captions:
            tokens = " ".join(words := tokenize(caption))
            if len(words) > MAX_WORDS:
                left_out.add(f"text over {MAX_WORDS} words", entry.name or source, [caption])
            elif entry.split in ("val", "test") or (not entry.name and tokens in held_out):
                left_out.add("text of a val or test photo", entry.name or source, [caption])
            elif tokens:
                kept.append(tokens)
        return kept

    groups: list[list[str]] = []
    for path in dict.fromkeys(paths):
        entries = progress.bar(
            read_sentences(path, encoding), desc="Text", unit=" entries", delay=2
        )
        found = [group for entry in entries if (group := usable(entry, path.name))]
        if not found:
            raise TpgnError(
                f"{path}: has no sentence to learn from. Give `text` one sentence a line, of at "
                f"most {MAX_WORDS} words, or captions of other photos than those of `captions`."
            )
        groups += found
    return groups
