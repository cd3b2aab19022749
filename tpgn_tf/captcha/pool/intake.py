"""Puts photos into a pool, and takes them out."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from tpgn_tf.captcha.grading import lexicon
from tpgn_tf.captcha.pool.pool import COPIES, Pool, PoolPhoto
from tpgn_tf.data import photo_names
from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.features.feature_store import photo_key
from tpgn_tf.data.left_out import LeftOut
from tpgn_tf.data.photo_names import PhotoIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress, text_files
from tpgn_tf.vision.photo_reader import find_photos, read_photo

_LONGEST_SIDE = 640
_MAX_WORDS = 100


def display_copy(path: Path) -> bytes:
    """The photo as a small upright JPEG, made from its pixels alone."""
    photo = read_photo(path)
    photo.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    buffer = io.BytesIO()
    Image.frombytes("RGB", photo.size, photo.tobytes()).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def add_photos(
    pool: Pool, entries: Sequence[CaptionedPhoto], index: PhotoIndex, overwrite: bool = False
) -> LeftOut:
    """Copies photos into the pool. One that it holds already gains the references given.

    Args:
      overwrite: They replace the ones that it had, and a photo replaces another of its name.
    """
    left_out = LeftOut()
    given: dict[str, PoolPhoto] = {}
    located = list(_locate(entries, index, left_out))
    broken, excluded = 0, set(pool.excluded.values())
    files.clear_partials(pool.folder / COPIES)
    for entry, path in progress.bar(located, desc="Copying", unit=" photos", delay=2):
        if not (references := _usable_captions(entry, left_out)):
            continue
        try:
            photo = PoolPhoto(photo_key(path), entry.name, entry.image_id, [])
            if photo.key in pool.excluded or photo.name in excluded:
                continue
            copy = None if pool.path(photo).exists() else display_copy(path)
        except (TpgnError, OSError) as error:
            progress.error(str(error))
            left_out.add("photo broken", entry.name, references, str(error))
            broken += 1
            continue
        if copy:
            files.write_bytes(pool.path(photo), copy, sweep=False)
        # The same file under two names would tie with itself, so it is one photo.
        merged = given.setdefault(photo.key, photo)
        merged.references = list(dict.fromkeys(merged.references + references))
    if 2 * broken > len(located):
        raise TpgnError(
            f"{broken:,} of {len(located):,} photos cannot be read, for the reasons above. "
            "Copy or download them again."
        )
    _merge(pool, given, overwrite)
    return left_out


def add_waiting(pool: Pool, folder: Path) -> None:
    """Copies in the folder's photos that the pool has never had, for visitors to describe."""
    if not folder.is_dir() or not (paths := find_photos([folder])):
        raise TpgnError(f"{folder}: is no folder of photos. Check `new_photos`.")
    known = {*pool.excluded, *pool.names}
    for path in progress.bar(paths, desc="Copying", unit=" photos", delay=2):
        name = path.relative_to(folder).as_posix()
        try:
            photo = PoolPhoto(photo_key(path), name, name, [])
            copy = None if photo.key in known else display_copy(path)
        except (TpgnError, OSError) as error:
            progress.error(str(error))
            continue
        if copy:
            files.write_bytes(pool.path(photo), copy, sweep=False)
            pool.waiting.append(photo)
            known.add(photo.key)


def exclude_photos(pool: Pool, path: Path) -> None:
    """Removes for good the photos that a file names, one a line."""
    names = photo_names.NameIndex((pool.excluded | pool.names).items())
    by_id = {str(photo.image_id): photo for photo in pool.photos}
    for number, line in enumerate(text_files.split_lines(text_files.read_text(path)), start=1):
        if not (name := line.strip()):
            continue
        found = names.find(name) or [(p.key, p.name) for p in [by_id.get(name)] if p]
        if len(found) > 1:
            raise TpgnError(
                f"{path}, line {number}: {name} fits both {found[0][1]} and {found[1][1]}. "
                "Write its folder and extension."
            )
        if not found:
            raise TpgnError(
                f"{path}, line {number}: no photo in the pool is named {name!r:.100}. "
                "Write one name a line, as the captions file spells it."
            )
        pool.excluded.update(found)
    pool.photos = [photo for photo in pool.photos if photo.key not in pool.excluded]
    pool.waiting = [photo for photo in pool.waiting if photo.key not in pool.excluded]


def _locate(
    entries: Sequence[CaptionedPhoto], index: PhotoIndex, left_out: LeftOut
) -> Iterator[tuple[CaptionedPhoto, Path]]:
    missing = []
    for entry in entries:
        if path := index.find(entry.name):
            yield entry, path
        else:
            missing.append(entry.name)
            left_out.add("photo missing", entry.name, entry.captions)
    if 2 * len(missing) > len(entries):
        raise TpgnError(
            f"{len(missing):,} of {len(entries):,} photos, such as {missing[0]}, were not found in "
            f"{', '.join(map(str, index.folders))}. Point `images` at the photos that the captions "
            "name."
        )


def _usable_captions(entry: CaptionedPhoto, left_out: LeftOut) -> list[str]:
    usable = []
    for caption in entry.captions or [""]:
        if 0 < (length := len(lexicon.words(caption))) <= _MAX_WORDS:
            usable.append(caption)
        else:
            left_out.add(f"over {_MAX_WORDS} words" if length else "blank", entry.name, [caption])
    return usable


def _merge(pool: Pool, given: dict[str, PoolPhoto], overwrite: bool) -> None:
    names, photos = {photo.name for photo in given.values()}, {}
    for old in pool.photos:
        if new := given.get(old.key):
            if not overwrite:
                new.references = list(dict.fromkeys(old.references + new.references))
            new.machine_captions, new.retired = old.machine_captions, old.retired
            new.meteor = old.meteor if new.references == old.references else {}
        if new or old.name not in names:
            photos[old.key] = old
        elif not overwrite:
            raise TpgnError(
                f"{pool.folder}: has a different photo named {old.name}. Rename the new one to "
                "keep both, or give `overwrite` to replace the old one and its references."
            )
    for old in pool.waiting:
        if new := given.get(old.key):
            new.machine_captions = old.machine_captions
    pool.photos = list((photos | given).values())
    pool.waiting = [photo for photo in pool.waiting if photo.key not in given]
