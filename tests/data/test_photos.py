import errno
import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import progress
from tpgn_tf.vision.photo_reader import find_photos, read_photo

PIXELS = np.dstack([*np.mgrid[0:240:10, 0:240:6], np.full((24, 40), 90)]).astype(np.uint8)
PHOTO = Image.fromarray(PIXELS)


def encoded(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def difference(source, expected=PIXELS):
    return np.abs(np.asarray(read_photo(source)).astype(int) - expected).mean()


@pytest.mark.parametrize("form", ["PNG", "BMP", "TIFF", "WEBP"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossless_forms_are_exact_under_any_extension(tmp_path, form, mode):
    (path := tmp_path / "Été (1).jpg").write_bytes(
        encoded(PHOTO.convert(mode), form, lossless=True)
    )
    assert difference(path) == 0


@pytest.mark.parametrize(("mode", "form"), [("CMYK", "JPEG"), ("RGB", "JPEG"), ("RGB", "GIF")])
def test_lossy_forms_keep_their_colours(mode, form):
    assert difference(encoded(PHOTO.convert(mode), form, progressive=True)) < 6


def test_heic_is_read_with_its_plugin():
    pytest.importorskip("pillow_heif")
    assert difference(encoded(PHOTO, "HEIF", quality=95)) < 6


@pytest.mark.parametrize("form", ["PNG", "TIFF", "JPEG"])
def test_a_photo_is_turned_upright(form):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert difference(encoded(PHOTO.transpose(Image.Transpose.ROTATE_90), form, exif=exif)) < 4


def test_sixteen_bits_are_scaled():
    grey = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)
    assert difference(encoded(grey, "PNG"), PIXELS[..., :1]) == 0


def test_transparency_lies_over_white():
    assert difference(Image.new("RGBA", (2, 2), (0, 0, 0, 0)), 255) == 0
    assert difference(encoded(Image.new("P", (2, 2)), "PNG", transparency=0), 255) == 0


def png_of_size(side):
    content = encoded(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "web page"),
        (encoded(PHOTO, "JPEG")[:-40], "cut short"),
        (b"plain text", "not a photo"),
        (png_of_size(13_000), "150 megapixels"),
        (png_of_size(60_000), "150 megapixels"),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_broken_photo_is_named_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(TpgnError, match=f"bad.jpg: .*{cause}"):
        read_photo(path)


def test_a_folder_is_searched_for_photos_alone(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in ("b.JPG", "sub/bare", "._b.JPG"):
        (tmp_path / name).write_bytes(encoded(PHOTO, "PNG"))
    for name in ("a.jpg", ".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("words")
    assert find_photos([tmp_path]) == [tmp_path / name for name in ("a.jpg", "b.JPG", "sub/bare")]


def test_system_folders_are_counted_and_an_unreadable_one_is_named(tmp_path, monkeypatch, capsys):
    for folder in ("@eaDir/a.jpg", "trip/#recycle", "$Recycle.Bin", "__MACOSX", "locked", "trip"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "a.jpg").touch()
    os.mkfifo(tmp_path / "pipe.jpg")

    def scandir(path, real=os.scandir):  # No mode keeps root out.
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    monkeypatch.setattr(progress, "failed", False)
    assert find_photos([tmp_path / "trip/#recycle"]) and not progress.failed
    assert find_photos([tmp_path]) == [tmp_path / "trip/a.jpg"] and progress.failed
    said = capsys.readouterr().err
    assert "locked: Permission denied" in said and "passed over: 4," in said


@pytest.mark.parametrize("form", ["AVIF", "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "JPEG2000"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_damage_gives_another_exception(form):
    whole, random = encoded(PHOTO, form), np.random.default_rng(0)
    refused = 0
    for _ in range(40):
        content = bytearray(whole[: random.choice([len(whole), random.integers(1, len(whole))])])
        content[random.integers(min(len(content), 300))] ^= 1 << random.integers(8)
        try:
            assert read_photo(bytes(content)).mode == "RGB"
        except TpgnError:
            refused += 1
    assert refused


def test_a_download_that_stopped_is_damaged_but_padding_is_not():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype="u1"))
    whole = encoded(noise, "JPEG")
    assert read_photo(whole + bytes(4096)).size == noise.size
    with pytest.raises(TpgnError, match="cut short or damaged"):
        read_photo(whole[: len(whole) // 2] + bytes(len(whole)))


@pytest.mark.parametrize(
    ("kind", "white"),
    [("f4", 1), ("f4", 1.1), ("f4", 255), ("i4", 255), ("i4", 65535), ("u2", 4095)],
)
def test_deep_pixels_give_the_picture(kind, white):
    deep = Image.fromarray((PIXELS[..., 0] / 255 * white).astype(kind))
    assert difference(encoded(deep, "TIFF"), PIXELS[..., :1]) < (15 if white == 1.1 else 2)


def test_pixels_of_no_usual_range_are_named():
    with pytest.raises(TpgnError, match="floating-point pixels from -90 to 140"):
        read_photo(encoded(Image.fromarray(PIXELS[..., 0].astype("f4") - 90), "TIFF"))


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_a_huge_photo_is_read_smaller_and_upright(form, monkeypatch):
    monkeypatch.setattr("tpgn_tf.vision.photo_reader.FULL_SIZE_PIXELS", 50_000)
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_photo(encoded(PHOTO.resize((400, 240)), form, exif=exif)).size == (60, 100)
