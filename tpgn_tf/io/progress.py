"""Progress and warnings, on stderr."""

import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import tqdm

# A binary sets this, to print its own flag where a message has an argument in backticks.
reword: Callable[[str], str] = str
failed = False  # Whether `error` was called. A binary then exits with status 1.

# They move the cursor, give the terminal orders, or turn the text around.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str, keep: str = "") -> str:
    r"""The text with its control characters, but those in `keep`, as escapes.

    >>> print(printable("a\x1b[2J\n.jpg"))
    a\x1b[2J\n.jpg
    """
    return _CONTROL.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm.tqdm:
    """A progress bar. In a log file it is redrawn only twice a minute."""
    pace = {} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 60}
    return tqdm.tqdm(items, file=sys.stderr, **{**pace, **options})


def say(message: str) -> None:
    """Prints a line without breaking a bar."""
    tqdm.tqdm.write(printable(reword(message)), file=sys.stderr)


def warn(message: str) -> None:
    """Prints a warning."""
    say(f"warning: {message}")


def error(message: str) -> None:
    """Names one input that failed, while the work on the others goes on."""
    global failed
    failed = True
    say(message)
