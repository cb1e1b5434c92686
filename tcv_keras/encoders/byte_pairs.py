"""RoBERTa's tokeniser, byte-level byte pair encoding, in core TensorFlow ops."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import PAIR, hash_layout
from tcv_keras.layers.indexing import find, longest_list, pair_keys, size, take
from tcv_keras.layers.piece_layout import Pieces
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.text.characters import Characters, assigned_characters, character_table, expand, rewrite

_WHITE, _LETTER, _NUMBER, _OTHER = range(4)
_CONTRACTIONS = ("'s", "'t", "'m", "'d", "'re", "'ve", "'ll")
_NO_MERGE = 2**30


@keras.saving.register_keras_serializable("tcv_keras")
class BytePairTokenizer(TableLayer):
    """Cuts a text into words as GPT-2 does, and merges each word's bytes. See `merge_pairs` for the tables."""

    cuts_at_spaces = False

    def __init__(self, tables: Mapping[str, Table], leading_space: bool, bucket_width: int, **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)
        self.leading_space, self.bucket_width = leading_space, bucket_width

    @classmethod
    def of(cls, model: Mapping[str, Any], leading_space: bool) -> "BytePairTokenizer":
        """Builds it from the `model` of a `tokenizer.json`. With `leading_space`, a space is put before each text."""
        ids = model["vocab"]
        # The vocabulary spells a printable byte as itself, and the others as the characters from 256 up.
        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        stand_ins = iter(range(256, 512))
        byte_ids = np.array([ids[chr(byte if byte in printable else next(stand_ins))] for byte in range(256)], np.int32)
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        keys = np.array([0, *(ids[left] * PAIR + ids[right] for left, right in pairs)])
        merged = np.array([0, *(ids[left + right] for left, right in pairs)], np.int32)
        order, buckets = hash_layout(keys)
        kinds = {"Z": _WHITE, "L": _LETTER, "N": _NUMBER}
        classes = {each: kinds.get(unicodedata.category(each)[0], _OTHER) for each in assigned_characters()}
        tables = character_table(list(classes), classes | dict.fromkeys("\t\n\v\f\r\x85", _WHITE), _OTHER)
        tables |= {"byte_ids": byte_ids, "keys": keys[order], "buckets": buckets, "merged": merged[order]}
        return cls(tables | {"ranks": order.astype(np.int32)}, leading_space, longest_list(buckets))

    def split(self, characters: Characters) -> Pieces:
        points, closes = characters
        lacks_space = _shifted(closes, 1, True) & tf.not_equal(points, ord(" ")) & self.leading_space
        origin, place = expand(1 + tf.cast(lacks_space, tf.int32))
        points = tf.where(tf.gather(lacks_space, origin) & tf.equal(place, 0), ord(" "), tf.gather(points, origin))
        spaced = Characters(points, tf.gather(closes, origin))
        classes = rewrite(spaced, self.tensors())[1]
        word = tf.cumsum(tf.cast(_word_starts(spaced, classes), tf.int32)) - 1

        codes, character = _utf8(points)
        ids = take(self.tables["byte_ids"], codes)
        return Pieces(*merge_pairs(self, ids, tf.gather(word, character), tf.gather(origin, character)))


def merge_pairs(layer: TableLayer, ids: tf.Tensor, word: tf.Tensor, carried: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Merges piece ids [n] within each word. Returns the new ids, and the value of `carried` at the start of each.

    The layer's `keys` and `buckets` are a `hash_layout` of the pairs that merge. Its `ranks` give the order of the
    merges, and `merged` gives the id that each pair becomes.
    """
    tables = layer.tables

    def merge_earliest(ids: tf.Tensor, word: tf.Tensor, carried: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        places = find(pair_keys(ids, _shifted(ids, -1, 0)), tables["keys"], tables["buckets"], layer.bucket_width)
        mergeable = tf.equal(word, _shifted(word, -1, -1)) & (places > 0)
        order = pair_keys(tf.where(mergeable, take(tables["ranks"], places), _NO_MERGE), tf.range(size(ids)))
        chosen = tf.equal(order, tf.gather(tf.math.segment_min(order, word), word)) & mergeable
        ids, kept = tf.where(chosen, take(tables["merged"], places), ids), ~_shifted(chosen, 1, False)
        return [*(tf.boolean_mask(part, kept) for part in (ids, word, carried)), tf.reduce_any(chosen)]

    shapes = [*[tf.TensorShape([None])] * 3, tf.TensorShape([])]
    ids, _, carried, _ = tf.while_loop(lambda *state: state[-1], merge_earliest, [ids, word, carried, True], shapes)
    return ids, carried


def _word_starts(characters: Characters, classes: tf.Tensor) -> tf.Tensor:
    """Marks where GPT-2's words start. A word is a contraction, a run of one class after a space, or white space."""
    points, closes = characters
    white = tf.equal(classes, _WHITE)
    differs = tf.not_equal(classes, _shifted(classes, 1, _WHITE))
    starts = tf.where(white, differs | ~_shifted(white, -1, True), differs & tf.not_equal(_shifted(points, 1, 0), 32))
    starts |= closes | _shifted(closes, 1, True)
    for contraction in _CONTRACTIONS:
        found = starts
        for offset, letter in enumerate(contraction):
            found &= tf.equal(_shifted(points, -offset, 0), ord(letter))
        starts = (starts & ~_shifted(found, 1, False)) | _shifted(found, len(contraction), False)
    return starts


def _utf8(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The UTF-8 bytes of code points, and the index of the character that each byte is part of."""
    extra = tf.add_n([tf.cast(points >= lowest, tf.int32) for lowest in (0x80, 0x800, 0x10000)])
    character, place = expand(1 + extra)
    extra = tf.gather(extra, character)
    bits = tf.bitwise.right_shift(tf.gather(points, character), 6 * (extra - place))
    return tf.where(place > 0, 0x80 + bits % 64, tf.gather([0, 0xC0, 0xE0, 0xF0], extra) + bits), character


def _shifted(values: tf.Tensor, by: int, fill: int | bool) -> tf.Tensor:
    """Moves values [n] towards the end, or with a negative number towards the start."""
    padded = tf.pad(values, [[max(by, 0), max(-by, 0)]], constant_values=fill)
    return padded[:-by] if by > 0 else padded[-by:]
