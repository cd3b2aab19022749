"""Photo bytes to upright, resized pixels in graph operations, with one error for each bad row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tpgn_tf.serving.contract import MAX_PIXELS, NOT_A_PHOTO, TOO_LARGE
from tpgn_tf.serving.photo_headers import Header

DAMAGED = "cut short or damaged; send the whole file"
_PARALLEL_PHOTOS = 4
_HEADER_BYTES = 2**20
_JPEG = b"\xff\xd8\xff"


class Decoded(NamedTuple):
    """A batch after decoding.

    Attributes:
      errors: [batch]. Empty for a good row.
      pixels: [good rows, size, size, 3]. If no row is good, one blank photo.
      rows: [good rows]. Where each came from; the blank photo has the row after the last.
    """

    errors: tf.Tensor
    pixels: tf.Tensor
    rows: tf.Tensor


def decode_batch(contents: Any, resize: Callable[[Any], tf.Tensor], size: int) -> Decoded:
    """Decodes strings [batch].

    A decoder that meets a damaged file raises, which would fail every request batched with it. So
    the rows are numbered and sent through a data set that drops those which raise.
    """
    count, blank = tf.size(contents), tf.zeros([size, size, 3])

    @tf.autograph.experimental.do_not_convert
    def decode(row: tf.Tensor, content: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return row, *_decode(content, resize, size)

    dataset = tf.data.Dataset.from_tensor_slices((tf.range(count), contents))
    dataset = dataset.map(decode, _photos_at_once(contents)).ignore_errors()
    dataset = dataset.concatenate(tf.data.Dataset.from_tensors((count, "", blank)))
    rows, errors, pixels = dataset.batch(tf.cast(count, tf.int64) + 1).get_single_element()

    good = tf.where(errors == "")[:, 0]
    good = good[: tf.maximum(tf.size(good) - 1, 1)]
    errors = tf.tensor_scatter_nd_update(tf.fill([count + 1], DAMAGED), rows[:, None], errors)
    return Decoded(errors[:count], tf.gather(pixels, good), tf.gather(rows, good))


def _photos_at_once(contents: Any) -> tf.Tensor:
    """Large photos are decoded one by one, so that at most MAX_PIXELS are in memory."""

    @tf.autograph.experimental.do_not_convert
    def pixels(content: Any) -> tf.Tensor:
        header = Header(tf.strings.substr(content, 0, _HEADER_BYTES))
        return tf.cond(header.spells(0, _JPEG), header.jpeg_pixels, header.png_pixels)

    largest = tf.reduce_max(tf.map_fn(pixels, contents, fn_output_signature=tf.float64))
    return tf.cast(tf.where(largest * _PARALLEL_PHOTOS > MAX_PIXELS, 1, _PARALLEL_PHOTOS), tf.int64)


def _decode(content: Any, resize: Callable[[Any], tf.Tensor], size: int) -> tuple[Any, Any]:
    header = Header(content)
    is_jpeg, is_png = header.spells(0, _JPEG), header.spells(0, b"\x89PNG")
    is_png &= header.spells(12, b"IHDR")

    def jpeg_pixels() -> tf.Tensor:  # As the decoder itself reads them.
        return tf.reduce_prod(tf.cast(tf.io.extract_jpeg_shape(content)[:2], tf.float64))

    def jpeg() -> tf.Tensor:
        pixels = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")  # As Pillow does.
        return _upright(resize(pixels), header.jpeg_orientation())

    def png() -> tf.Tensor:
        # Asked to add an alpha channel, TensorFlow makes a PNG of under 8 bits nearly transparent.
        pixels = tf.cond(
            header.png_has_alpha(),
            lambda: _over_white(tf.io.decode_png(content, 4)),
            lambda: tf.io.decode_png(content, 3),
        )
        return _upright(resize(pixels), header.png_orientation())

    too_large = tf.cond(is_jpeg, jpeg_pixels, header.png_pixels) > MAX_PIXELS
    error = tf.where(is_jpeg | is_png, tf.where(too_large, TOO_LARGE, ""), NOT_A_PHOTO)
    pixels = tf.cond(
        error == "", lambda: tf.cond(is_jpeg, jpeg, png), lambda: tf.zeros([size, size, 3])
    )
    return error, tf.ensure_shape(pixels, [size, size, 3])


def _over_white(pixels: tf.Tensor) -> tf.Tensor:
    ink, alpha = (tf.cast(x, tf.uint16) for x in (255 - pixels[:, :, :3], pixels[:, :, 3:]))
    return 255 - tf.cast((ink * alpha + 127) // 255, tf.uint8)


def _upright(square: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Applies an EXIF orientation. Squashing to a square first gives the same picture sooner."""

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.int64))

    square = tf.where(among(5, 6, 7, 8), tf.transpose(square, [1, 0, 2]), square)
    square = tf.where(among(2, 3, 6, 7), tf.reverse(square, [1]), square)
    return tf.where(among(3, 4, 7, 8), tf.reverse(square, [0]), square)
