"""Splits text into the lines that an editor shows."""

import re


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, leaves a form feed, U+0085 or U+2028 inside its line.

    So it does with a carriage return, unless that is how the file ends its lines.
    """
    if "\r" in text:
        returns = len(re.findall(r"\r(?![\r\n])", text))
        if returns > text.count("\n") or (returns > 1 and text.endswith("\r")):
            return re.split(r"\r\n?|\n", text)
    return [line.rstrip("\r") for line in text.split("\n")]
