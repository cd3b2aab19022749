"""The role report's pictures, as PNG files."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from tpgn_tf.inspection import clusters
from tpgn_tf.inspection.words import PARTS_OF_SPEECH, Words

COLOURS = [matplotlib.colors.to_hex(matplotlib.colormaps["tab10"](index)) for index in range(10)]
_POSITIONS = 15


def role_map(points: np.ndarray, words: Words, labels: np.ndarray, names: Sequence[str]) -> bytes:
    """The same 2-D points twice: coloured by their cluster, and by their part of speech."""
    figure = Figure((12, 6.2), layout="constrained")
    panels = [("k-means cluster", labels, names), ("part of speech", words.part, PARTS_OF_SPEECH)]
    for axes, (title, groups, legend) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.scatter(*points.T[:2], s=5, c=np.array(COLOURS)[groups], alpha=0.5, linewidths=0)
        keys = [axes.scatter([], [], color=colour) for colour in COLOURS[: len(legend)]]
        box = axes.legend(
            keys, legend, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False
        )
        for text in box.get_texts():
            text.set_parse_math(False)
        axes.set(title=f"Unbinding vectors by {title}", xticks=[], yticks=[])
    return _png(figure)


def composition(words: Words, labels: np.ndarray, k: int) -> bytes:
    """What share of each cluster each part of speech, and each position, makes up."""
    figure = Figure((12, 1.7 + 0.32 * k), layout="constrained")
    left, right = figure.subplots(1, 2)
    places = [*map(str, range(1, _POSITIONS)), f"{_POSITIONS}+"]
    _shares(left, "Part of speech, %", labels, k, words.part, PARTS_OF_SPEECH)
    _shares(right, "Position, %", labels, k, np.minimum(words.position, _POSITIONS) - 1, places)
    left.tick_params("x", labelrotation=35)
    left.set_ylabel("Cluster")
    return _png(figure)


def _shares(
    axes: Any, title: str, labels: np.ndarray, k: int, values: np.ndarray, names: Sequence[str]
) -> None:
    table = clusters.cross_table(labels, values, (k, len(names)))
    shares = 100 * table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, "Blues", aspect="auto", vmin=0, vmax=100)
    for row, column in np.argwhere(shares >= 5):
        ink = "white" if shares[row, column] > 55 else "black"
        axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=ink)
    axes.set_title(title)
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(k), range(1, k + 1))


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
