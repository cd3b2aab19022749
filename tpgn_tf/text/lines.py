"""Splits text into the lines that an editor shows."""


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, leaves a form feed, U+0085 or U+2028 inside its line."""
    if "\n" not in text:
        return text.split("\r")
    return [line.rstrip("\r") for line in text.split("\n")]
