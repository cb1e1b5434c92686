"""BERT's tokeniser, in ops that TFLite has builtin."""

import functools
import string
import unicodedata
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.files.cache import cached_arrays
from tcv_keras.knowledge.packing import hash_layout, narrowed
from tcv_keras.layers.indexing import distinct_hashes, find, longest_list, size, take
from tcv_keras.layers.piece_layout import Pieces
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.text.characters import (
    Characters,
    assigned_characters,
    character_table,
    expand,
    max_by,
    rewrite,
    sum_by,
    where,
)
from tcv_keras.text.emoji import emoji_readings
from tcv_keras.version import __version__

_SPACE, _LETTER, _ALONE = range(3)
_CONTINUES = "##"
_HAN = (
    range(0x3400, 0x4DC0),
    range(0x4E00, 0xA000),
    range(0xF900, 0xFB00),
    range(0x20000, 0x2A6E0),
    range(0x2A700, 0x2B820),
    range(0x2B920, 0x2CEB0),
    range(0x2F800, 0x2FA20),
)


@keras.saving.register_keras_serializable("tcv_keras")
class WordPieceTokenizer(TableLayer):
    """Cuts each word into the longest pieces from its start. One that cannot be cut whole is `unknown`.

    A piece is found by its hash: the sum of its characters, each times a random factor for its place, and one more
    factor if it continues a word. Every length that fits into its word is tried at every character at once.
    """

    cuts_at_spaces = False

    def __init__(
        self, tables: Mapping[str, Table], unknown: int, longest_word: int, bucket_width: int, **kwargs: Any
    ) -> None:
        super().__init__(tables, **kwargs)
        self.unknown, self.longest_word, self.bucket_width = unknown, longest_word, bucket_width

    @classmethod
    def of(cls, model: Mapping[str, Any], normalizer: Mapping[str, Any]) -> "WordPieceTokenizer":
        """Builds the tokeniser from the `model` and the `normalizer` of a `tokenizer.json`."""
        vocabulary = model["vocab"]
        spelt = [
            (piece.removeprefix(_CONTINUES) or piece, piece.startswith(_CONTINUES) and piece != _CONTINUES)
            for piece in vocabulary
        ]
        points = np.zeros((1 + len(spelt), 1 + max(len(letters) for letters, _ in spelt)), np.int64)
        for row, (letters, continues) in zip(points[1:], spelt, strict=True):
            row[: 1 + len(letters)] = [continues, *map(ord, letters)]
        factors, keys = distinct_hashes(points, 34)
        order, buckets = hash_layout(keys)
        lower_case, strip_accents = bool(normalizer.get("lowercase")), normalizer.get("strip_accents")
        steps = lower_case, lower_case if strip_accents is None else strip_accents, normalizer["handle_chinese_chars"]
        ids = narrowed(np.array([0, *(1 + each for each in vocabulary.values())])[order])
        tables = {"factors": factors, "keys": keys[order], "buckets": narrowed(buckets), "ids": ids}
        tables |= _normaliser_table(*steps, "".join(each for each in emoji_readings() if each in vocabulary))
        return cls(tables, vocabulary[model["unk_token"]], model["max_input_chars_per_word"], longest_list(buckets))

    def split(self, characters: Characters) -> Pieces:
        plain, classes, origin = rewrite(characters, self.tensors())
        letter = tf.cast(tf.equal(classes, _LETTER), tf.int32)
        continues = letter * tf.pad(letter, [[1, 0]])[:-1]
        word, rest = tf.cumsum(1 - continues) - 1, size(letter) - 1
        lengths, ids = self._longest_pieces(plain.points, word, continues)

        # Each word is walked from its start, in jumps that double. Finished walks rest at the last space.
        following = tf.minimum(tf.range(rest + 1) + lengths, rest)
        jumps, reached = tf.where(tf.gather(continues, following) > 0, following, rest), 1 - continues
        for _ in range(self.longest_word.bit_length()):
            reached, jumps = tf.minimum(reached + sum_by(jumps, reached, rest + 1), 1), tf.gather(jumps, jumps)

        faults = letter + self.longest_word * reached * tf.cast(tf.equal(lengths, 0), tf.int32) * (2 - letter)
        failed = tf.gather(sum_by(word, faults, word[-1] + 1), word) > self.longest_word
        starts = where((tf.where(failed, 1 - continues, reached) * classes > _SPACE) | plain.closes)
        return Pieces(tf.gather(tf.where(failed, self.unknown, ids), starts), tf.gather(origin, starts))

    def _longest_pieces(self, points: tf.Tensor, word: tf.Tensor, continues: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The length and the id of the longest piece at each character. The length is 0 where none fits."""
        factors, count = self.tables["factors"].value, size(points)
        left = tf.gather(max_by(word, tf.range(count), word[-1] + 1), word) + 1 - tf.range(count)
        tried = tf.minimum(left, factors.shape[0] - 1)
        start, offset = expand(tried)
        terms = tf.cast(tf.gather(points, start + offset), tf.int64) * tf.gather(factors, offset + 1)
        # The running sum may wrap around, which leaves its differences right.
        sums, first = tf.cumsum(terms), tf.cumsum(tried, exclusive=True)
        before = tf.gather(sums - terms, first) - tf.cast(continues, tf.int64) * factors[0]
        keys = sums - tf.gather(before, start)
        found = take(self.tables["ids"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width))
        lengths = max_by(start, tf.minimum(found, 1) * (offset + 1), count)
        return lengths, tf.gather(found, first + tf.maximum(lengths - 1, 0)) - 1


@functools.cache
def _normaliser_table(*settings: Any) -> dict[str, np.ndarray]:
    versions = __version__, unicodedata.unidata_version
    return cached_arrays(["word pieces", *settings, *versions], lambda: _bert_table(*settings))


def _bert_table(lower_case: bool, strip_accents: bool, han_alone: bool, known_emoji: str) -> dict[str, np.ndarray]:
    """The `character_table` of BERT's normaliser, which classes each result as a space, a letter or a lone word.

    Unlike BERT, it spells out the emoji that the vocabulary lacks, which would otherwise all be one unknown piece.
    """
    readings = {each: reading for each, reading in emoji_readings().items() if each not in known_emoji}

    def normalised(character: str) -> str:
        category = unicodedata.category(character)
        if character in "\t\n\r" or category[0] == "Z":
            return " "
        if category in ("Cc", "Cf", "Co") or character == "\ufffd":
            return ""
        if strip_accents:
            parts = unicodedata.normalize("NFD", character)
            character = "".join(part for part in parts if unicodedata.category(part) != "Mn")
        return character.lower() if lower_case else character

    results = [readings.get(each, normalised(each)) for each in assigned_characters()]
    alone = {*string.punctuation, *(chr(point) for block in _HAN for point in block if han_alone)}
    classes = {
        each: _ALONE if each in alone or unicodedata.category(each)[0] == "P" else _LETTER
        for each in set("".join(results))
    }
    return character_table(results, classes | {" ": _SPACE}, None)
