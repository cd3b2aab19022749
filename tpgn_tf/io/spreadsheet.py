"""Writes rows whose text a spreadsheet shows and never runs, and reads that text back."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet runs a cell that starts with one of these marks, unless an apostrophe stands before
# it. Where it splits at semicolons, what follows one starts a cell too.
_FORMULA = r"""(?=['\s"]*[=+\-@])"""
_TO_GUARD, _GUARD = re.compile(rf"(?:^|(?<=;)){_FORMULA}"), re.compile(rf"(?:^|(?<=;))'{_FORMULA}")


def row(cells: Iterable[str | float], separator: str = ",") -> str:
    """One line of CSV or TSV. Numbers stay numbers."""
    line = io.StringIO()
    guarded = (_TO_GUARD.sub("'", cell) if isinstance(cell, str) else cell for cell in cells)
    csv.writer(line, delimiter=separator).writerow(guarded)
    return line.getvalue().removesuffix("\r\n") + "\n"


def unguarded(cell: str) -> str:
    """The text that `row` was given."""
    return _GUARD.sub("", cell) if "'" in cell else cell
