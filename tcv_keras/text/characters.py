"""Texts as code points, and tables that rewrite them one character at a time, in ops that TFLite has builtin."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

_PAGE = 128
_CODE_POINTS = 0x110000
# Outside these ranges there are only private and unassigned characters.
_ASSIGNED = (range(0xD800), range(0xF900, 0x40000), range(0xE0000, 0xE1000))
_CLASSES = 4


class Characters(NamedTuple):
    """Texts laid end to end. Each is closed by a space, so that no tensor is ever empty."""

    points: tf.Tensor  # [characters]
    closes: tf.Tensor  # [characters] This is true for the space that closes a text.

    @classmethod
    def of_bytes(cls, text: tf.Tensor, several: bool = False) -> "Characters":
        """Decodes one text, given as uint8 [bytes] that may be padded with zeros.

        With `several`, bytes that end in 255, which UTF-8 never has, are a batch in which each 255 closes a text.
        """
        codes = tf.concat([[0], tf.cast(text, tf.int32), [0]], 0)
        length = tf.reduce_max(tf.range(tf.size(codes)) * tf.minimum(codes, 1))
        is_batch = tf.cast(tf.equal(codes[length], 255), tf.int32) if several else 0
        codes = codes[1 : length + 2 - is_batch]
        closes = tf.equal(tf.range(tf.size(codes)), length) | tf.equal(codes * is_batch, 255)
        return _decode(tf.where(closes, ord(" "), codes), closes)

    @classmethod
    def of_strings(cls, texts: tf.Tensor) -> "Characters":
        """Decodes strings [batch], in core TensorFlow ops."""
        codes = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(texts + " "), tf.uint8), tf.int32)
        ends = tf.cumsum(tf.strings.length(texts) + 1) - 1
        return _decode(codes, tf.scatter_nd(ends[:, None], tf.ones_like(ends), tf.shape(codes)) > 0)

    @property
    def text(self) -> tf.Tensor:
        """The text that each character belongs to."""
        return tf.cumsum(tf.cast(self.closes, tf.int32), exclusive=True)

    @property
    def starts(self) -> tf.Tensor:
        """Each text's first character, and then the number of all characters [texts + 1]."""
        return tf.pad(where(self.closes) + 1, [[1, 0]])

    def strings(self) -> tf.Tensor:
        """Encodes the texts as strings [batch], in core TensorFlow ops."""
        starts = self.starts
        return tf.raw_ops.UnicodeEncode(
            input_values=tf.gather(self.points, where(~self.closes)),
            input_splits=starts - tf.range(tf.size(starts)),
            output_encoding="UTF-8",
        )

    def first(self, count: int) -> "Characters":
        """Each text's first `count` characters."""
        places = tf.range(tf.size(self.points)) - tf.gather(self.starts, self.text)
        kept = where((places < count) | self.closes)
        return Characters(tf.gather(self.points, kept), tf.gather(self.closes, kept))


def where(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)


def sum_by(indices: tf.Tensor, values: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """The sums [length, ...] of the values [n, ...] that have each index."""
    if values.dtype == tf.int64:  # TFLite has no segment sum for int64.
        return tf.scatter_nd(indices[:, None], values, [length])
    # This is ten times as fast as `scatter_nd`. Without the reshape, TFLite's converter loses its rank.
    return tf.reshape(tf.math.unsorted_segment_sum(values, indices, length), [length, *values.shape[1:]])


def max_by(indices: tf.Tensor, values: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """The greatest [length, ...] of the values [n, ...] that have each index."""
    return tf.reshape(tf.math.unsorted_segment_max(values, indices, length), [length, *values.shape[1:]])


def among(points: tf.Tensor, characters: str) -> tf.Tensor:
    return tf.reduce_any(tf.equal(tf.expand_dims(points, 1), list(map(ord, characters))), 1)


def between(points: tf.Tensor, first: str, last: str) -> tf.Tensor:
    return (points >= ord(first)) & (points <= ord(last))


def expand(counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Repeats item i counts[i] times, and gives each copy's item and its number. The last count must not be 0."""
    offsets, total = tf.cumsum(counts, exclusive=True), tf.reduce_sum(counts)
    origin = tf.cumsum(sum_by(offsets, tf.ones_like(offsets), total)) - 1
    return origin, tf.range(total) - tf.gather(offsets, origin)


def _decode(codes: tf.Tensor, closes: tf.Tensor) -> Characters:
    """Decodes UTF-8, with a space for each stray byte."""
    padded = tf.pad(codes, [[0, 3]])
    points, valid = codes, codes < 0x80
    value, whole = 0, True
    covered = codes < 0
    for extra, (marker, lowest) in enumerate([(0xC0, 0x80), (0xE0, 0x800), (0xF0, 0x10000)], start=1):
        byte = padded[extra : extra - 3 or None]
        value, whole = value * 64 + byte - 0x80, whole & (byte >= 0x80) & (byte < 0xC0)
        point = (codes - marker) * 64**extra + value
        in_range = (point >= lowest) & (point < _CODE_POINTS) & ((point < 0xD800) | (point > 0xDFFF))
        found = whole & (codes >= marker) & (codes < marker + 2 ** (6 - extra)) & in_range
        points, valid = tf.where(found, point, points), valid | found
        for offset in range(1, extra + 1):
            covered |= tf.pad(tf.cast(found, tf.int32), [[offset, 0]])[:-offset] > 0
    kept = where(~covered)
    return Characters(tf.gather(tf.where(valid, points, ord(" ")), kept), tf.gather(closes, kept))


def assigned_characters() -> Iterator[str]:
    return (chr(point) for block in _ASSIGNED for point in block)


def character_table(
    results: Sequence[str], classes: Mapping[str, int], other: int | None, class_count: int = _CLASSES
) -> dict[str, np.ndarray]:
    """The arrays by which `rewrite` turns `assigned_characters` into their `results`.

    `classes` gives each character of the results a class below `class_count`. Any other keeps itself and gets the
    class `other`, or is deleted if that is None. A space must not be deleted.
    """
    # An expansion is code point * class_count + class for each character, or the class alone for one that stays.
    expansions: dict[tuple[int, ...], int] = {(kind,): kind for kind in range(class_count)} | {(): class_count}
    entries = np.full(_CODE_POINTS, class_count if other is None else other, np.int16)
    for character, result in zip(assigned_characters(), results, strict=True):
        codes = tuple(classes[part] + (0 if result == character else ord(part) * class_count) for part in result)
        entries[ord(character)] = expansions.setdefault(codes, len(expansions))
    pages, page_of = np.unique(entries.reshape(-1, _PAGE), axis=0, return_inverse=True)
    return {
        "page_of": page_of.astype(np.int16),
        "entries": pages.ravel(),
        "starts": np.cumsum([0, *map(len, expansions)], dtype=np.int32),
        "expansions": np.array([code for codes in expansions for code in codes], np.int32),
    }


def rewrite(
    characters: Characters, table: Mapping[str, np.ndarray | tf.Tensor], class_count: int = _CLASSES
) -> tuple[Characters, tf.Tensor, tf.Tensor]:
    """Applies a `character_table`. Returns the new characters, their classes, and the index of each one's source."""
    points = characters.points
    page = tf.cast(tf.gather(table["page_of"], points // _PAGE), tf.int32)
    entry = tf.cast(tf.gather(table["entries"], page * _PAGE + points % _PAGE), tf.int32)
    first = tf.gather(table["starts"], entry)
    origin, place = expand(tf.gather(table["starts"], entry + 1) - first)
    codes = tf.gather(table["expansions"], tf.gather(first, origin) + place)
    points = tf.where(codes < class_count, tf.gather(points, origin), codes // class_count)
    return Characters(points, tf.gather(characters.closes, origin)), codes % class_count, origin
