"""An audit as a Markdown table and as a plot."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from tpgn_tf.captcha.audit.audit import Rate, Row
from tpgn_tf.captcha.audit.learning_bot import GOALS, Milestone
from tpgn_tf.io import files

_FOOTNOTE = "† Used to choose the pool, so its rate proves nothing."
_INCHES, _DPI = 10, 110
_PEOPLE, _MACHINES = "#1a66b3", "#c2491d"


def table(rows: Sequence[Row]) -> str:
    """The rates with their intervals, aligned for a terminal."""
    cells = [["Answers", "Photos", "Photos passed", "Attempts passed"]]
    for row in rows:
        name = _label(row).replace("|", r"\|")
        cells.append([name, f"{row.photos:,}", _rate(row.per_photo), _rate(row.per_attempt)])
    footnote = ["", _FOOTNOTE] if any(row.chose_pool for row in rows) else []
    return "\n".join(_aligned(cells) + footnote)


def learning_table(simulations: Mapping[str, Sequence[Milestone]]) -> str:
    """What the learning bot spends to reach each rate."""
    cells = [["The learning bot", "To pass", "Attempts", "Time", "Addresses", "Of which work"]]
    for name, reached in simulations.items():
        for each in reached:
            spent = [f"{each.attempts:,}", _time(each.seconds), f"{each.addresses:,}"]
            cells.append([name, f"{each.rate:.0%}", *spent, _time(each.work_seconds)])
        cells += [[name, f"{goal:.0%}", "never", "", "", ""] for goal in GOALS[len(reached) :]]
    return "\n".join(_aligned(cells))


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]


def _time(seconds: float) -> str:
    for unit, size in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def plot(rows: Sequence[Row], title: str, path: Path) -> None:
    """Draws the rates as bars, in the format that the file's extension names."""
    figure = Figure(figsize=(_INCHES, 1.4 + 0.36 * len(rows)), layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    colours = [_PEOPLE if row.kind == "people" else _MACHINES for row in rows]
    panels = {
        "Photos passed": [row.per_photo for row in rows],
        "Attempts passed": [row.per_attempt for row in rows],
    }
    for axes, (name, rates) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        errors = [[r.rate - r.low for r in rates], [r.high - r.rate for r in rates]]
        bars = axes.barh(range(len(rows)), [r.rate for r in rates], 0.6, xerr=errors, color=colours)
        axes.bar_label(bars, [_percent(r.rate) for r in rates], padding=4, fontsize=9)
        axes.set(title=name, xlim=(0, 1.17), xticks=[0, 0.25, 0.5, 0.75, 1])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_yticks(range(len(rows)), map(_label, rows), parse_math=False)
    footnote = _FOOTNOTE if any(row.chose_pool for row in rows) else ""
    figure.supxlabel(f"Lines are 95% intervals. {footnote}", fontsize=9)
    with files.atomic_writer(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=_DPI)


def is_plot(path: Path) -> bool:
    """Whether this PNG has the maker and the width of those that `plot` draws."""
    with contextlib.suppress(OSError), Image.open(path) as image:
        return "Matplotlib" in image.info.get("Software", "") and image.width == _INCHES * _DPI
    return False


def _label(row: Row) -> str:
    return f"{row.name} †" if row.chose_pool else row.name


def _rate(rate: Rate) -> str:
    return f"{_percent(rate.rate)} ({_percent(rate.low)[:-1]}–{_percent(rate.high)[:-1]})"


def _percent(share: float) -> str:
    return f"{share:.2%}" if share < 0.01 else f"{share:.1%}"
