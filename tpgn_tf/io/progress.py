"""Progress and warnings, on stderr."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import tqdm

# A binary sets this, to print its own flag where a message has an argument in backticks.
reword: Callable[[str], str] = str


def bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm.tqdm:
    """A progress bar. In a log file it is redrawn only twice a minute."""
    pace = {} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 60}
    return tqdm.tqdm(items, file=sys.stderr, **{**pace, **options})


def say(message: str) -> None:
    """Prints a line without breaking a bar."""
    tqdm.tqdm.write(reword(message), file=sys.stderr)


def warn(message: str) -> None:
    """Prints a warning."""
    say(f"warning: {message}")
