"""A row: one generated caption, as a line of JSON or of a table, with what made it."""

import contextlib
import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.results import Caption

Row = dict[str, Any]
Tags = Sequence[tuple[str, float]]

COLUMNS = (
    *("image", "caption", "log_prob", "confidence", "tree", "tags", "withheld"),
    *("model", "options", "relative_to"),
)


class Source(NamedTuple):
    """All that decides a photo's captions.

    Attributes:
      options: As `options_text` writes them.
    """

    model: str
    options: str

    def __str__(self) -> str:
        return f"{self.model} ({self.options})" if self.options else self.model

    def refusal(self, path: Path, theirs: object) -> TpgnError:
        return TpgnError(
            f"{path}: has captions by {theirs}, and this run's are by {self}. Give the same model "
            "and options, name a new file, or give `overwrite` to replace it."
        )


def options_text(options: Mapping[str, Any]) -> str:
    """One line, which is the same for the same options.

    >>> options_text({"prefix": "a dog", "ban": ["man", "boy"], "beam_size": 5})
    "ban=man ban=boy beam_size=5 prefix='a dog'"
    """
    return " ".join(
        f"{name}={shlex.quote(str(value))}"
        for name, given in sorted(options.items())
        for value in (given if isinstance(given, list | tuple) else [given])
    )


def rows_of(
    image: str,
    captions: Sequence[Caption],
    source: Source,
    min_confidence: float = 0,
    tags: Tags = (),
) -> list[Row]:
    """A row for each caption that is sure enough. If none is, one row says why it is empty."""
    sure = [caption for caption in captions if caption.confidence >= min_confidence]
    rows = []
    for caption in sure or [max(captions, key=lambda caption: caption.confidence)]:
        row: Row = {"image": image, "caption": caption.text if sure else ""}
        row |= {"log_prob": round(caption.log_prob, 4), "confidence": round(caption.confidence, 4)}
        if sure and caption.tree:
            row["tree"] = caption.tree
        if tags:
            row["tags"] = [[word, round(score, 4)] for word, score in tags]
        if not sure:
            row["withheld"] = f"its confidence, {row['confidence']:g}, is below {min_confidence:g}"
        rows.append(row | source._asdict())
    return rows


def captions_of(rows: Sequence[Row]) -> list[Caption]:
    """The captions of rows that a person may have edited. A number that is gone is NaN."""
    return [
        Caption(text, _number(row.get("log_prob")), (), _tree(row), _number(row.get("confidence")))
        for row in rows
        if isinstance(text := row.get("caption"), str) and text.strip()
    ]


def tags_text(row: Row) -> str:
    """`panda 0.812, bear 0.064`. Tags that a person has rewritten stay as they are."""
    try:
        return ", ".join(f"{word} {score:.3f}" for word, score in row.get("tags") or ())
    except (TypeError, ValueError):
        return str(row["tags"])


def _number(value: Any) -> float:
    return value if isinstance(value, int | float) else math.nan


def _tree(row: Row) -> str | None:
    """A corrected caption has outgrown its tree."""
    with contextlib.suppress(TpgnError):
        tree = str(row.get("tree") or "")
        if tree and "".join(parse_tree(tree).words()) == "".join(row["caption"].split()):
            return tree
    return None
