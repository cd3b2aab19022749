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
_POSITIONS = 12
_WIDTH = 4  # Inches. At this width, 10-point text can be read on a phone.


def role_map(points: np.ndarray, title: str, groups: np.ndarray, legend: Sequence[str]) -> bytes:
    """2-D points, coloured by their group."""
    figure = Figure((_WIDTH, _WIDTH + 1), layout="constrained")
    axes = figure.subplots()
    axes.scatter(
        points[:, 0], points[:, -1], s=4, c=np.array(COLOURS)[groups], alpha=0.5, linewidths=0
    )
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
    _shares(upper, "Part of speech, %", labels, k, words.part, PARTS_OF_SPEECH)
    _shares(lower, "Position, %", labels, k, np.minimum(words.position, _POSITIONS) - 1, places)
    upper.tick_params("x", labelrotation=90)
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
    axes.set(title=title, ylabel="Cluster")
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(k), range(1, k + 1))


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()
