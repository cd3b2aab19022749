"""Matches the names that people write for photos with stored names, and with files on disk."""

import collections
import filecmp
import os
import re
import unicodedata
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.photo_reader import has_extension, walk_files

_UPLOAD_MARK = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)|^[0-9a-f]{8}-")  # Label Studio's.
_NUMBER = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)")

_Parts = tuple[str, ...]


def names_a_photo(name: str) -> bool:
    """Whether it has a photo's extension. It may be a web address with a query."""
    return has_extension(name) or ("?" in name and has_extension(_without_address(name)))


def stem(name: str) -> str:
    """The canonical name, without its folders and extension."""
    return canonical(without_extension(_without_address(name))).rpartition("/")[2]


def without_extension(name: str) -> str:
    """Drops a photo's extension, and leaves any other ending."""
    return name.rpartition(".")[0] if has_extension(name) else name


def canonical(name: str) -> str:
    """One spelling for names that differ only in slashes, letter case or Unicode form."""
    return "/".join(_parts(name.casefold()))


class NameIndex:
    """Finds the stored names that a written name may mean.

    A written name may have more folders in front than the stored one, or fewer, but the folders
    that both have must agree: `cats/1.jpg` never finds `dogs/1.jpg`. One of the two may lack its
    extension. A name that finds nothing is tried again without what other programs add: the parts
    of a web address, an upload's prefix, and the zeros before a number.

    Args:
      entries: Pairs of a root folder, which may be empty, and a name below it.
    """

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._entries = list(entries)
        self._by_ending: dict[_Parts, list[int]] = collections.defaultdict(list)
        self._by_whole: dict[_Parts, list[int]] = collections.defaultdict(list)
        self._by_number: dict[str, list[int]] = collections.defaultdict(list)
        self._claims: dict[int, str] = {}
        for number, (_, name) in enumerate(self._entries):
            parts = _parts(without_extension(name).casefold())
            self._by_whole[parts].append(number)
            if parts and (digits := _NUMBER.fullmatch(parts[-1])):
                self._by_number[digits[1]].append(number)
            for start in range(1, len(parts)):
                self._by_ending[parts[start:]].append(number)

    def find(self, name: str) -> list[tuple[str, str]]:
        """As `matches`, for the names of distinct photos.

        Raises:
          TpgnError: An earlier name with other folders led to the same entry.
        """
        numbers = self._numbers(name)
        for number in numbers:
            self._claim(number, name)
        return [self._entries[number] for number in numbers]

    def matches(self, name: str) -> list[tuple[str, str]]:
        """The entries that fit `name` best. More than one means that it is ambiguous."""
        return [self._entries[number] for number in self._numbers(name)]

    def _numbers(self, name: str) -> list[int]:
        if found := self._spelled(name):
            return found
        bare = _without_address(name)
        found = self._spelled(bare) or self._spelled(_UPLOAD_MARK.sub("", bare))
        if not found and name.isdecimal():
            return self._by_number.get(name.lstrip("0") or "0", [])
        return found

    def _spelled(self, name: str) -> list[int]:
        parts = _parts(without_extension(name).casefold())
        candidates = list(self._by_ending.get(parts, ()))
        for start in range(len(parts)):
            candidates += self._by_whole.get(parts[start:], ())
        candidates = [n for n in candidates if _extensions_agree(name, self._entries[n][1])]
        if len(candidates) > 1:
            fits = {number: self._fit(name, *self._entries[number]) for number in candidates}
            best = max(fits.values())
            candidates = [number for number, fit in fits.items() if fit == best]
        return candidates

    @staticmethod
    def _fit(name: str, root: str, stored: str) -> tuple[int, bool, int]:
        written, below = _parts(without_extension(name)), _parts(without_extension(stored))
        whole = _parts(root) + below
        shared = _shared_ending(*([part.casefold() for part in p] for p in (written, whole)))
        return shared, shared >= len(below), _shared_ending(_parts(name), _parts(stored))

    def _claim(self, number: int, name: str) -> None:
        earlier = self._claims.setdefault(number, name)
        if earlier.lstrip("0") == name.lstrip("0"):
            return
        old, new = (_parts(without_extension(text).casefold()) for text in (earlier, name))
        folders_agree = _shared_ending(old, new) == min(len(old), len(new))
        if not (folders_agree and _extensions_agree(earlier, name)):
            raise TpgnError(
                f"The photos {earlier} and {name} both lead to "
                f"{'/'.join(filter(None, self._entries[number]))}. Give a place that holds each "
                "under its full name, or spell the two names alike if they are one photo."
            )
        if len(new) > len(old):
            self._claims[number] = name


def _without_address(name: str) -> str:
    """`https://host/a%20b.jpg?w=600` gives `https://host/a b.jpg`, and `/files?d=a.jpg` `a.jpg`."""
    path, _, query = name.partition("?")
    inner = (value for _, value in urllib.parse.parse_qsl(query) if has_extension(value))
    return urllib.parse.unquote(path) if has_extension(path) else next(inner, name)


def _parts(name: str) -> _Parts:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _extensions_agree(first: str, second: str) -> bool:
    extensions = {
        name.rpartition(".")[2].lower() for name in (first, second) if has_extension(name)
    }
    return len(extensions) < 2


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    return len(os.path.commonprefix([[*first][::-1], [*second][::-1]]))  # noqa: RUF071 (Lists.)


class PhotoIndex:
    """The files under some folders, by name. `NameIndex` says which spellings match."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(folders)
        self._names = NameIndex(entry for folder in folders for entry in _entries(folder))
        self.matches = self._names.matches

    def find(self, name: str) -> Path | None:
        """The absolute path of the photo, or None if there is none of that name.

        Raises:
          TpgnError: The name fits two different photos, or two photos' names fit one file.
        """
        paths = [Path(root, below) for root, below in self._names.find(name)]
        for other in paths[1:]:
            if not filecmp.cmp(paths[0], other, shallow=False):
                raise TpgnError(
                    f"The name {name} fits both {paths[0]} and {other}. Write its folder and "
                    "extension in the captions file, or point `images` at one folder only."
                )
        return paths[0] if paths else None


def _entries(folder: Path) -> Iterator[tuple[str, str]]:
    if not folder.is_dir():
        raise TpgnError(f"{folder}: not a folder. Point `images` at the folder of unpacked photos.")
    root = os.path.abspath(folder)
    for path in walk_files(Path(root)):
        yield root, str(path).removeprefix(root).lstrip(os.sep)
