"""Photos with their captions, as one picture for TensorBoard."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import font_manager
from PIL import ImageDraw, ImageFont, ImageOps

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.photo_reader import read_photo

_SIDE, _TEXT_HEIGHT, _COLUMNS, _FONT_SIZE, _CHARACTERS = 224, 80, 2, 15, 26


def sample_sheet(paths: Sequence[str], captions: Sequence[str]) -> np.ndarray | None:
    """[height, width, 3], or None if no photo can be read: they may have moved."""
    font, tiles = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), _FONT_SIZE), []
    for path, caption in zip(paths, captions, strict=False):
        try:
            photo = ImageOps.pad(read_photo(path), (_SIDE, _SIDE), color="white")
        except TpgnError:
            continue
        tile = ImageOps.expand(photo, (4, 4, 4, _TEXT_HEIGHT), "white")
        text = textwrap.fill(caption, _CHARACTERS, max_lines=4, placeholder="…")
        ImageDraw.Draw(tile).text((4, _SIDE + 8), text, "black", font, spacing=2)
        tiles.append(np.asarray(tile))
    if not tiles:
        return None
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)])
