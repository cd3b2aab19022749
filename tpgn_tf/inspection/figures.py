"""Pictures of roles, as PNG files."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from tpgn_tf.inspection import clusters
from tpgn_tf.inspection.vectors import Words
from tpgn_tf.text.tagger import TAGS

# Each has a contrast of 3 or more against white, and they differ in hue or in darkness.
COLOURS = (
    *("#0072b2", "#d97400", "#00873e", "#d7191c", "#7b2fbe"),
    *("#6b3a12", "#e04fb0", "#111111", "#8a8f00", "#009fae"),
)
_MOST_DOTS = 3000  # More would hide each other.
_POSITIONS = 12
_LETTER = 0.6 * 14 / 72  # Inches, in a monospace font of 14 points.
_WIDTH = 4  # Inches. At this width, 10-point text can be read on a phone.


def role_map(points: np.ndarray, title: str, groups: np.ndarray, legend: Sequence[str]) -> bytes:
    """2-D points, coloured by their group. They are opaque, so each has its key's colour."""
    figure = Figure((_WIDTH, _WIDTH + 1), layout="constrained")
    axes = figure.subplots()
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_DOTS]
    area = np.clip(12_000 / len(shown), 7, 36)
    dots = {"c": np.array(COLOURS)[groups[shown]], "edgecolors": "white", "linewidths": 0.15}
    axes.scatter(points[shown, 0], points[shown, -1], area, **dots)
    keys = [axes.scatter([], [], color=colour) for colour in COLOURS[: len(legend)]]
    spacing = {"handletextpad": 0, "columnspacing": 0, "borderpad": 0, "frameon": False}
    box = figure.legend(keys, legend, loc="outside lower center", ncols=2, **spacing)
    for text in box.get_texts():
        text.set_parse_math(False)
    axes.set(title=f"Unbinding vectors by {title}", xticks=[], yticks=[])
    return _png(figure)


def composition(words: Words, labels: np.ndarray, k: int) -> bytes:
    """What share of each cluster each part of speech, and each position, makes up."""
    figure = Figure((_WIDTH, 2.3 + 0.42 * k), layout="constrained")
    upper, lower = figure.subplots(2)
    places = [*map(str, range(1, _POSITIONS)), f"{_POSITIONS}+"]
    _shares(upper, "Part of speech, %", labels, k, words.tag, TAGS)
    _shares(lower, "Position, %", labels, k, np.minimum(words.position, _POSITIONS) - 1, places)
    upper.tick_params("x", labelrotation=90)
    return _png(figure)


def captioned_photo(
    photo: Image.Image, captions: Sequence[Sequence[tuple[str, str]]], credit: str = ""
) -> bytes:
    """A photo beside its captions, in which each word stands over its tag."""
    widths = [[max(len(word), 0.7 * len(tag)) + 1.2 for word, tag in row] for row in captions]
    text_width, height = _LETTER * max(map(sum, widths)), max(3, 0.7 * len(captions))
    photo_width = height * min(photo.width / photo.height, 1.6)
    figure = Figure((photo_width + 0.25 + text_width, height))
    left, right = figure.subplots(1, 2, width_ratios=[photo_width, text_width])
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.5 / (photo_width + text_width))
    left.imshow(photo)
    left.text(0, -0.02, credit, size=7, va="top", transform=left.transAxes, parse_math=False)
    right.set(xlim=(0, text_width / _LETTER), ylim=(len(captions), 0))
    tags = list(dict.fromkeys([*TAGS, *(tag for row in captions for _, tag in row)]))
    for line, (row, own) in enumerate(zip(captions, widths, strict=True)):
        for (word, tag), x in zip(row, np.cumsum([0, *own]), strict=False):
            ink = {"color": COLOURS[tags.index(tag) % len(COLOURS)], "parse_math": False}
            right.text(x, line + 0.45, word, size=14, family="monospace", **ink)
            right.text(x, line + 0.55, tag, size=8, va="top", weight="bold", **ink)
    for axes in (left, right):
        axes.set_axis_off()
    return _png(figure, bbox_inches="tight")


def _shares(
    axes: Any, title: str, labels: np.ndarray, k: int, values: np.ndarray, names: Sequence[str]
) -> None:
    table = clusters.cross_table(labels, values, (k, len(names)))
    shares = 100 * table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, "Blues", aspect="auto", vmin=0, vmax=100)
    for row, column in np.argwhere(shares >= 5):
        ink = "white" if shares[row, column] > 55 else "black"
        axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=ink)
    axes.set(title=title, ylabel="Cluster")
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(k), range(1, k + 1))


def _png(figure: Figure, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, **options)
    return buffer.getvalue()
