"""The rule of `tokens`, over UTF-8 bytes, in ops that TFLite has builtin.

The table of what becomes of each character is made by running the string ops themselves, so the two agree.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tcv_keras.text import tokens

SPACE, LETTER, SYMBOL, DOT = range(4)
_PAGE = 128
_CODE_POINTS = 0x110000
# Elsewhere there are only private and unassigned characters, which stand for themselves.
_ASSIGNED = (range(0xD800), range(0xF900, 0x40000), range(0xE0000, 0xE1000))
_DELETED = 4  # Entries below this are the classes of characters that fold to themselves.


class _CharacterTable(NamedTuple):
    page_of: np.ndarray  # [code point // 128]
    entries: np.ndarray  # [page * 128 + code point % 128]
    starts: np.ndarray  # [entries + 1] into `folded`.
    folded: np.ndarray  # code point * 4 + class; for a character that stays itself, the class alone.


def byte_tokens(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For uint8 [bytes]: the folded characters, the token of each, and its place in that token.

    Separators come out as character 0. They count towards the token that follows them, so the last token,
    which stands for END, has no other characters.
    """
    points, classes = _fold(_decode(text))
    following = tf.pad(classes, [[0, 1]])[1:]
    classes = tf.where(tf.equal(classes, DOT), tf.where(tf.equal(following, LETTER), SPACE, SYMBOL), classes)
    letter = tf.equal(classes, LETTER)
    ends = tf.equal(classes, SYMBOL) | (letter & tf.not_equal(following, LETTER))
    token = tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
    visible = tf.cast(classes > SPACE, tf.int32)
    lengths = tf.scatter_nd(token[:, None], visible, token[-1:] + 1)
    place = tf.cumsum(visible, exclusive=True) - tf.gather(tf.cumsum(lengths, exclusive=True), token)
    return points * visible, token, place


def _decode(text: tf.Tensor) -> tf.Tensor:
    """Code points, with a space for each stray byte and one at the end."""
    padded = tf.concat([tf.cast(text, tf.int32), [ord(" ")] * 4], 0)
    lead = padded[:-3]
    points, valid = lead, lead < 0x80
    value, whole = 0, True
    covered = lead < 0
    for extra, (marker, lowest) in enumerate([(0xC0, 0x80), (0xE0, 0x800), (0xF0, 0x10000)], start=1):
        byte = padded[extra : extra - 3 or None]
        value, whole = value * 64 + byte - 0x80, whole & (byte >= 0x80) & (byte < 0xC0)
        point = (lead - marker) * 64**extra + value
        in_range = (point >= lowest) & (point < _CODE_POINTS) & ((point < 0xD800) | (point > 0xDFFF))
        found = whole & (lead >= marker) & (lead < marker + 2 ** (6 - extra)) & in_range
        points, valid = tf.where(found, point, points), valid | found
        for offset in range(1, extra + 1):
            covered |= tf.pad(tf.cast(found, tf.int32), [[offset, 0]])[:-offset] > 0
    return tf.gather(tf.where(valid, points, ord(" ")), tf.where(~covered)[:, 0])


def _fold(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    table = _character_table()
    page = tf.cast(tf.gather(table.page_of, points // _PAGE), tf.int32)
    entry = tf.cast(tf.gather(table.entries, page * _PAGE + points % _PAGE), tf.int32)
    first = tf.gather(table.starts, entry)
    lengths = tf.gather(table.starts, entry + 1) - first
    offsets = tf.cumsum(lengths, exclusive=True)
    total = tf.reduce_sum(lengths)
    source = tf.cumsum(tf.scatter_nd(offsets[:, None], tf.ones_like(offsets), [total])) - 1
    folded = tf.gather(table.folded, tf.range(total) + tf.gather(first - offsets, source))
    return tf.where(folded < _DELETED, tf.gather(points, source), folded // 4), folded % 4


@functools.cache
def _character_table() -> _CharacterTable:
    characters = [chr(point) for block in _ASSIGNED for point in block]
    with tf.init_scope():
        folded = [text.decode() for text in tokens.fold(tokens.as_strings(characters)).numpy()]
        results = sorted(set("".join(folded)))
        probes = tokens.separate(tokens.as_strings([f"a{character}a" for character in results])).numpy()
    by_token_count = {1: LETTER, 2: SPACE, 3: SYMBOL}
    classes = {character: by_token_count[len(probe.split())] for character, probe in zip(results, probes, strict=True)}
    classes["."] = DOT
    expansions: dict[tuple[int, ...], int] = {(kind,): kind for kind in range(_DELETED)} | {(): _DELETED}
    entries = np.full(_CODE_POINTS, SYMBOL, np.int16)
    for character, result in zip(characters, folded, strict=True):
        codes = tuple((result != character) * ord(part) * 4 + classes[part] for part in result)
        entries[ord(character)] = expansions.setdefault(codes, len(expansions))
    pages, page_of = np.unique(entries.reshape(-1, _PAGE), axis=0, return_inverse=True)
    return _CharacterTable(
        page_of.astype(np.int16),
        pages.ravel(),
        np.cumsum([0, *map(len, expansions)], dtype=np.int32),
        np.array([code for codes in expansions for code in codes], np.int32),
    )
