"""What a column's heading suggests that it holds. Nested keys are joined by dots."""

import functools
import re

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # Of a name in camelCase or snake_case.
_OF_PHOTO = "(?:image|img|photo|picture)"
# From the surest name to the least sure. Only those up to `_ID` say "photo" in so many words.
_ID = f"(?:{_OF_PHOTO}|coco)(?:id|key)"
_PHOTO = [
    *(f"{_OF_PHOTO}?{kind}" for kind in ("filename", "filepath", "path", "file")),
    *(f"{_OF_PHOTO}name", _OF_PHOTO, "fname", _ID, f"{_OF_PHOTO}?url", "key", "name", "id"),
]
NOT_A_PHOTO = len(_PHOTO)
_CAPTION = f"{_OF_PHOTO}?caption(?:text|str)?"
_TEXT = f"{_OF_PHOTO}?(?:description|text)|sentence|raw|alt|alttext|txt|phrase|assistant"
_MAYBE_TEXT = "comment|reference|annotation|prompt|answer|value|prediction"
_PROMPT = "user|system|question|instruction|prefix|query|input"
_GENERATED = "pred|predict(?:ion|ed)|gen|generat(?:ed|ion)|hyp|hypothes[ie]s|candidate|output"
_REFERENCE = "ref|reference|gt|truth|groundtruth|gold|true|target|label|human|actual"
_METADATA = "tag|keyword|token|licen[cs]e|copyright|rejected|draft|reason|reasoning|withheld|error"


def plain(heading: str) -> str:
    """The last key, without case, spaces, marks or a remark in brackets."""
    inner = re.sub(r"(?:\.(?:text|value|raw|content))+$", "", heading)
    last = re.split(r"(?<=\w)\.(?=[^\W\d])", inner)[-1]
    return re.sub(r"\([^()]*\)|[\W_]", "", last.lower())


def family(heading: str) -> str:
    """The same for `caption_1`, `caption_2` and `captions`."""
    return re.sub(r"s?[\W_]*\d*$|[\W_]+\d*", "", heading.lower()) or heading


@functools.lru_cache(maxsize=1024)
def photo_rank(heading: str) -> int:
    """0 for the surest name of a photo's column, and up to NOT_A_PHOTO."""
    return next((rank for rank, name in enumerate(_PHOTO) if _is(name, heading)), NOT_A_PHOTO)


def says_photo(heading: str) -> bool:
    return photo_rank(heading) <= _PHOTO.index(_ID)


def says_id(heading: str) -> bool:
    return _is(_ID, heading)


def says_folder(heading: str) -> bool:
    return _is(f"{_OF_PHOTO}?(?:sub)?(?:folder|dir|directory|path|filepath)(?:name)?", heading)


def says_split(heading: str, surely: bool = False) -> bool:
    """A "set" may as well be an album."""
    return _is("(?:data)?split|partition" + ("" if surely else "|(?:sub)?set(?:name)?"), heading)


def says_caption(heading: str) -> bool:
    return _is(_CAPTION, heading)


def says_text(heading: str, surely: bool = False) -> bool:
    """Whether captions are usually kept under this name or, unless `surely`, at times."""
    usual = _is(f"{_CAPTION}|{_TEXT}", heading) or heading.endswith(".text")
    return usual or (not surely and _is(_MAYBE_TEXT, heading))


def says_several(heading: str) -> bool:
    return bool(re.search("(?:caption|reference|ref|sentence|description)s$", plain(heading)))


def says_prompt(heading: str) -> bool:
    return any(_is(_PROMPT, key) for key in heading.split(".")) and not says_caption(heading)


def says_generated(heading: str) -> bool:
    return _has_word(f"{_GENERATED}|response", heading)


def says_reference(heading: str) -> bool:
    return _has_word(_REFERENCE, heading)


def says_metadata(heading: str) -> bool:
    """Whether it holds words that are no caption."""
    return _has_word(_METADATA, heading) or _is("model|option|note", heading)


def is_known(heading: str) -> bool:
    return photo_rank(heading) < NOT_A_PHOTO or says_text(heading) or says_split(heading)


@functools.lru_cache(maxsize=4096)
def _is(pattern: str, heading: str) -> bool:
    return bool(re.fullmatch(rf"(?:{pattern})s?\d*", plain(heading)))


def _has_word(pattern: str, heading: str) -> bool:
    return any(re.fullmatch(f"(?:{pattern})s?", word.lower()) for word in WORD.findall(heading))
