"""What the heading of a column, or the key of a record, suggests that it holds."""

import functools
import re

_OF_PHOTO = "(?:image|img|photo|picture)?"
# From the surest name to the least sure.
_PHOTO = [
    *("{}filename", "{}filepath", "{}path", "{}file", "(?:image|img|photo|picture)name"),
    *("image", "img", "photo", "picture", "fname", "name", "(?:image|img|photo|coco)id"),
    *("{}url", "id"),
]
_CAPTION = r"{}caption(?:text|str)?"
_TEXT = r"sentence|raw|comment|{}description|{}text|alttext|alt|reference|annotation|prompt|answer"
NOT_A_PHOTO = len(_PHOTO)


@functools.lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """Ignores case, spaces, marks, a remark in brackets, and the keys above a nested one."""
    last = re.split(r"(?<=\w)\.(?=[^\W\d])", heading)[-1]
    return re.sub(r"\([^()]*\)|[\W_]", "", last.lower())


def family(heading: str) -> str:
    """The same for `caption_1`, `caption_2` and `captions`."""
    return re.sub(r"s?\d*$", "", plain(heading)) or heading


def photo_rank(heading: str) -> int:
    """0 for the surest name of a photo's column, and up to NOT_A_PHOTO."""
    ranks = (rank for rank, name in enumerate(_PHOTO) if _is(f"{name}s?", plain(heading)))
    return next(ranks, NOT_A_PHOTO)


def says_caption(heading: str) -> bool:
    return _is(_CAPTION, family(heading))


def says_text(heading: str) -> bool:
    """Whether captions are ever kept under this name."""
    return _is(f"{_CAPTION}|{_TEXT}", family(heading))


def says_id(heading: str) -> bool:
    return _is("(?:image|img|photo|coco)id", plain(heading))


def says_folder(heading: str) -> bool:
    return _is("{}(?:sub)?(?:folder|dir|directory|path|filepath)(?:name)?", plain(heading))


def says_split(heading: str) -> bool:
    return _is("split|datasplit|subset|partition|set|setname", plain(heading))


def is_known(heading: str) -> bool:
    return photo_rank(heading) < NOT_A_PHOTO or says_text(heading) or says_split(heading)


def _is(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern.replace("{}", _OF_PHOTO), name))
