"""The manual and the source are UTF-8, and none of it has been read as Windows-1252 and saved."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = ("docs", "experiments", "layers", "saved_models", "tpgn_tf")
SUFFIXES = {".css", ".flags", ".html", ".ipynb", ".js", ".json", ".md", ".py"}


def as_windows(first, last):
    """A class of the characters that Windows-1252 shows for these bytes."""
    return f"[{bytes(range(first, last + 1)).decode('cp1252', 'ignore')}]"


_FOLLOWING = as_windows(0x80, 0xBF)
# Two or three bytes of UTF-8, or a lost character.
GARBLED = re.compile(
    f"{as_windows(0xC2, 0xD6)}{_FOLLOWING}|{as_windows(0xE0, 0xF4)}{_FOLLOWING}{{2}}|\ufffd"
)


def test_the_pattern_finds_each_symbol_once_it_is_garbled():
    for symbol in "±×Ŝ₀²→…γ":
        assert GARBLED.search(symbol.encode().decode("cp1252")) and not GARBLED.search(symbol)


def test_no_file_has_garbled_characters():
    paths = [*ROOT.glob("*.md"), *(path for name in FOLDERS for path in (ROOT / name).rglob("*"))]
    found = [
        f"{path.relative_to(ROOT)}:{number}: {match[0]}"
        for path in paths
        if path.suffix in SUFFIXES
        for number, line in enumerate(path.read_text("utf-8").splitlines(), start=1)
        if (match := GARBLED.search(line))
    ]
    assert len(paths) > 100 and not found
