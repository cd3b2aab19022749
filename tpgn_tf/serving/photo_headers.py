"""Reads a JPEG's or PNG's size and its orientation, from EXIF or XMP, in graph operations."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_EXIF_MARKER, _START_OF_SCAN, _ORIENTATION_TAG = 0xFFE1, 0xFFDA, 0x0112
_FRAME_MARKERS = (0xFFC0, 0xFFC2)  # Baseline, extended and progressive lie in this range.
_LONG, _SIGNED_LONG = 4, 9
_XMP_MARKS = (b'tiff:Orientation="', b"tiff:Orientation>")
_MAX_SEGMENTS = 1024


class Header:
    """A file's bytes. Reading past their end gives zeros, so a garbled header raises nothing."""

    def __init__(self, content: Any) -> None:
        self._content = content
        self._bytes = tf.concat([tf.io.decode_raw(content, tf.uint8), [0]], 0)
        self._end = tf.size(self._bytes, tf.int64) - 1

    def number(self, start: Any, size: int, big_endian: Any = True) -> tf.Tensor:
        """The unsigned integer of `size` bytes at each position in `start`."""
        places = tf.cast(start, tf.int64)[..., None] + tf.range(size, dtype=tf.int64)
        digits = tf.cast(tf.gather(self._bytes, tf.minimum(places, self._end)), tf.int64)
        weights = tf.constant([256**power for power in range(size)], tf.int64)
        return tf.reduce_sum(digits * tf.where(big_endian, weights[::-1], weights), axis=-1)

    def spells(self, start: Any, text: bytes) -> tf.Tensor:
        """Whether up to four bytes of `text` stand at `start`."""
        return self.number(start, len(text)) == int.from_bytes(text)

    def png_pixels(self) -> tf.Tensor:
        """Width times height, as a float, since the product can pass 64 bits."""
        return tf.reduce_prod(tf.cast(self.number([16, 20], 4), tf.float64))

    def png_orientation(self) -> tf.Tensor:
        """From 1 to 8. The eXIf chunk may follow thousands of others, so it is searched for."""
        plain = tf.minimum(self._find(b"eXIfMM\0*"), self._find(b"eXIfII*\0")) + 4
        tiff = tf.minimum(plain, self._find(b"eXIfExif\0\0") + 10)
        return self._orientation(tiff, tiff < self._end, self._end)

    def _find(self, text: bytes) -> tf.Tensor:
        """Where the text first stands, or the end."""
        before = tf.raw_ops.StringSplitV2(input=[self._content], sep=text, maxsplit=1).values[0]
        return tf.cast(tf.strings.length(before), tf.int64)

    def png_has_alpha(self) -> tf.Tensor:
        """Whether the colour type has an alpha channel, or a tRNS chunk adds one."""
        return (self.number(25, 1) >= 4) | self._png_chunk(b"tRNS")[1]

    def _png_chunk(self, name: bytes) -> tuple[tf.Tensor, tf.Tensor]:
        """Where the chunk's content starts, and whether it is there at all."""
        chunk = self._walk(
            8,
            lambda at: self.spells(at + 4, name) | self.spells(at + 4, b"IDAT"),
            lambda at: at + 12 + self.number(at, 4),
        )
        return chunk + 8, self.spells(chunk + 4, name)

    def jpeg_orientation(self) -> tf.Tensor:
        """From 1 to 8, from a segment before the pixels."""

        def is_exif(at: tf.Tensor) -> tf.Tensor:
            return (self.number(at, 2) == _EXIF_MARKER) & self.spells(at + 4, b"Exif")

        def is_scan(at: tf.Tensor) -> tf.Tensor:
            return self.number(at, 2) == _START_OF_SCAN

        segment = self._walk(2, lambda at: is_exif(at) | is_scan(at), self._next_segment)
        scan = self._walk(segment, is_scan, self._next_segment)
        return self._orientation(segment + 10, is_exif(segment), scan)

    def jpeg_pixels(self) -> tf.Tensor:
        """Width times height, or infinity if they are not found. It never raises."""

        def is_frame(at: tf.Tensor) -> tf.Tensor:
            marker = self.number(at, 2)
            return (marker >= _FRAME_MARKERS[0]) & (marker <= _FRAME_MARKERS[1])

        frame = self._walk(
            2, lambda at: is_frame(at) | ~self.spells(at, b"\xff"), self._next_segment
        )
        pixels = tf.reduce_prod(
            tf.cast(self.number(tf.stack([frame + 5, frame + 7]), 2), tf.float64)
        )
        return tf.where(is_frame(frame), pixels, tf.constant(math.inf, tf.float64))

    def _next_segment(self, at: tf.Tensor) -> tf.Tensor:
        is_fill_byte = self.spells(at, b"\xff\xff")
        return tf.where(is_fill_byte, at + 1, at + 2 + self.number(at + 2, 2))

    def _walk(self, start: Any, stop: Callable[..., Any], skip: Callable[..., Any]) -> tf.Tensor:
        return tf.while_loop(
            lambda at: (at < self._end) & ~stop(at),
            lambda at: [skip(at)],
            [tf.cast(start, tf.int64)],
            maximum_iterations=_MAX_SEGMENTS,
        )[0]

    def _orientation(self, tiff: tf.Tensor, present: tf.Tensor, xmp_before: Any) -> tf.Tensor:
        """EXIF's tag or, as in Pillow, XMP's where EXIF has none."""
        big_endian = self.spells(tiff, b"MM")
        directory = tiff + self.number(tiff + 4, 4, big_endian)
        entries = directory + 2 + 12 * tf.range(self.number(directory, 2, big_endian))
        kinds = self.number(entries + 2, 2, big_endian)
        short, long = (self.number(entries + 8, size, big_endian) for size in (2, 4))
        values = tf.where((kinds == _LONG) | (kinds == _SIGNED_LONG), long, short)
        wanted = (self.number(entries, 2, big_endian) == _ORIENTATION_TAG) & present
        from_exif = tf.reduce_max(values * tf.cast(wanted, tf.int64))

        digit = tf.reduce_min([self._find(mark) + len(mark) for mark in _XMP_MARKS])
        from_xmp = (self.number(digit, 1) - ord("0")) * tf.cast(digit < xmp_before, tf.int64)
        value = tf.where(tf.reduce_any(wanted), from_exif, from_xmp)
        return tf.where((value >= 1) & (value <= 8), value, 1)
