"""The one photo reader: any common format in, an upright RGB picture out."""

import base64
import contextlib
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress

PhotoSource = str | os.PathLike[str] | bytes | Image.Image

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm"),
)
MAX_PIXELS = 150_000_000
# A larger photo is scaled down as it is read, to spare memory. An export takes none that is larger.
FULL_SIZE_PIXELS = 50_000_000
_REDUCTION = 4
_THUMBNAIL = (480, 480)
_ZERO_TAIL = bytes(16)
_DEPTHS = (8, 12, 16, 31)

# Where file servers, archivers and systems keep thumbnails, snapshots and deleted files.
_SYSTEM_FOLDERS = {
    *("@eadir", "@__thumb", "__macosx", "#snapshot", "@recently-snapshot", "~snapshot"),
    *("#recycle", "@recycle", "$recycle.bin", "recycler", "network trash folder"),
    *("lost+found", "system volume information"),
}

# Pillow knows more formats, but some of those start other programs.
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM"]
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")

# Pillow warns from 89 megapixels on, which a phone's camera can pass. MAX_PIXELS is the limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Garbled EXIF harms no pixel.


def has_extension(name: str) -> bool:
    """Whether `name` ends as a photo's file name does."""
    return name.lower().endswith(EXTENSIONS)


def read_photo(source: PhotoSource, least_side: int | None = None) -> Image.Image:
    """Reads a photo by its content, turns it upright, and lays any transparency over white.

    Args:
      least_side: Lets a JPEG be decoded at a half, a quarter or an eighth of its size, which is
        quicker, so long as both sides keep this many pixels.

    Raises:
      TpgnError: With the photo's name and the cause.
    """
    if isinstance(source, Image.Image):
        return _to_rgb(source, "the photo")
    if isinstance(source, bytes):
        return _read(io.BytesIO(source), "the photo", least_side)
    try:
        with open(source, "rb") as file:
            return _read(file, os.fspath(source), least_side)
    except OSError as error:
        raise TpgnError(f"{os.fspath(source)}: {error.strerror}. Check the path.") from None


def thumbnail_url(photo: PhotoSource) -> str:
    """A small JPEG of the photo, as a data URL."""
    image, buffer = read_photo(photo), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(buffer, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Keeps each named file, and puts in each folder's place its photos, sorted and recursive.

    In a folder, hidden files are passed over, and so is any other file that has neither a photo's
    extension nor a photo's header. A broken `.jpg` is listed, so that reading it tells the user.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        found += sorted(filter(_is_photo, walk_files(path))) if os.path.isdir(path) else [path]
    return found


def walk_files(folder: Path, report: bool = True) -> Iterator[Path]:
    """Yields the files under `folder` that are not hidden, following each linked folder once.

    Args:
      report: Name each folder that cannot be read, with `progress.error`, and count the thumbnail
        and recycle folders, which are passed over. It is for the first walk of a folder.
    """

    def unreadable(error: OSError) -> None:
        progress.error(f"{error.filename}: {error.strerror}, so this folder is left out.")

    seen, passed_over = set(), []
    for parent, folders, names in os.walk(folder, True, unreadable if report else None, True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        system = sorted(name for name in folders if name.lower() in _SYSTEM_FOLDERS)
        passed_over += [Path(parent, name) for name in system]
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in system)
        yield from (Path(parent, name) for name in names if name[0] != ".")
    if passed_over and report:
        progress.say(
            f"Thumbnail and recycle folders passed over: {len(passed_over):,}, such as "
            f"{passed_over[0]}. To read one, name it."
        )


def _is_photo(path: Path) -> bool:
    if not os.path.isfile(path):  # A broken link is listed too. Opening a pipe would wait for ever.
        return has_extension(path.name) and not os.path.exists(path)
    if has_extension(path.name):
        return True
    try:
        with path.open("rb") as file:
            _open(file, str(path))
    except (OSError, TpgnError):
        return False
    return True


def _read(file: IO[bytes], name: str, least_side: int | None) -> Image.Image:
    image = _open(file, name)
    if image.format in ("JPEG", "MPO") and file.seekable() and _ends_in_zeros(file):
        raise _damaged(name, "its picture ends in zeros")
    if FULL_SIZE_PIXELS < image.width * image.height <= MAX_PIXELS:
        image.draft(None, (image.width // _REDUCTION, image.height // _REDUCTION))
    elif least_side and image.width * image.height <= FULL_SIZE_PIXELS:
        image.draft(None, (least_side, least_side))
    return _to_rgb(image, name)


def _ends_in_zeros(file: IO[bytes]) -> bool:
    """A download that stopped leaves zeros in place of the end marker. Pillow takes them."""
    scan = file.tell()  # Opening has read up to the pixels, and past any thumbnail.
    file.seek(-len(_ZERO_TAIL), os.SEEK_END)
    suspect = file.read() == _ZERO_TAIL
    file.seek(scan)
    return suspect and b"\xff\xd9" not in file.read()


def _open(file: IO[bytes], name: str) -> Image.Image:
    head = file.peek(64)[:64] if isinstance(file, io.BufferedReader) else file.read(64)
    try:
        return Image.open(file, formats=_readable_formats())
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except UnidentifiedImageError:
        raise TpgnError(f"{name}: {_why_unreadable(head)}") from None
    except Exception as error:  # Each of Pillow's decoders has its own.
        raise _damaged(name, error) from None


def _readable_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _why_unreadable(head: bytes) -> str:
    if not head:
        return "the file is empty. Copy or download it again."
    if head.lstrip().startswith(b"<"):
        return "a web page or other markup, not a photo. Download the picture itself."
    if head[4:12] in _HEIF_BRANDS and "HEIF" not in _FORMATS:
        return "a HEIC photo. Run `pip install pillow-heif`, or save it as JPEG."
    return "not a photo in a known format, or its header is damaged. Save it as JPEG or PNG."


def _too_large(name: str) -> TpgnError:
    return TpgnError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _damaged(name: str, error: object) -> TpgnError:
    return TpgnError(f"{name}: cut short or damaged ({error}). Copy or download it again.")


def _to_rgb(image: Image.Image, name: str) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    depths = (16,) if image.format == "PNG" else _DEPTHS
    try:
        image.load()
    except Exception as error:
        raise _damaged(name, error) from None
    if image.width * image.height > FULL_SIZE_PIXELS and image.mode in ("L", "RGB", "RGBA", "CMYK"):
        image = image.reduce(_REDUCTION)
    with contextlib.suppress(Exception):  # Pillow raises anything at all for garbled EXIF.
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image, depths, name)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bits(image: Image.Image, depths: tuple[int, ...], name: str) -> Image.Image:
    """A TIFF does not say which value is white, so it is the first usual one that fits."""
    values = np.asarray(image)
    low, high = float(values.min()), float(values.max())
    if image.mode == "F" and -0.5 < low <= high < 2:  # Resampling overshoots 0 and 1 a little.
        return Image.fromarray((values * 255).clip(0, 255).astype(np.uint8))
    if not (low >= -0.1 * high and high < 2**31 and (image.mode != "F" or high >= 32)):
        kind = "floating-point" if image.mode == "F" else "signed integer"
        raise TpgnError(
            f"{name}: has {kind} pixels from {low:g} to {high:g}, which is no usual range. Save it "
            "with 8 or 16 bits a channel."
        )
    depth = next(bits for bits in depths if high < 2**bits * (1.1 if image.mode == "F" else 1))
    return Image.fromarray((values // 2 ** (depth - 8)).clip(0, 255).astype(np.uint8))
