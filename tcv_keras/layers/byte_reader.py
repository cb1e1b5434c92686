"""A reader for TFLite, which finds word ids as `Conceptualizer.read` does but without any string ops."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import hash_layout, narrowed, owners_of
from tcv_keras.layers.indexing import Words, find, longest_list, size, take
from tcv_keras.layers.table_layers import TableLayer
from tcv_keras.text.byte_tokens import spell_with_marks
from tcv_keras.text.characters import Characters
from tcv_keras.text.tokens import UNKNOWN_ID, rule_of

_LONGEST_WORD = 251
# The table of words would be a tenth of a file, so it has few buckets, and keeps only a remainder of each hash.
_WORDS_A_BUCKET, _KEPT_HASHES = 4, 2**31 - 1


class ByteReader(TableLayer):
    """Finds a word by its hash: the sum of its characters, each times a random factor for its place.

    No word of the vocabulary can be taken for another. An unknown word takes one's hash less than once in a million.
    """

    def __init__(self, vocabulary: Sequence[str], **kwargs: Any) -> None:
        # END has no characters, so it hashes to 0. UNKNOWN needs no hash, since any word that is not found gets its id.
        ids = np.array(
            [
                index
                for index, word in enumerate(vocabulary)
                if index == 0 or (index > UNKNOWN_ID and len(word) <= _LONGEST_WORD)
            ]
        )
        words = ["", *(vocabulary[index] for index in ids[1:])]
        starts = np.cumsum([0, *map(len, words)])
        points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32).astype(np.int64)
        owners = owners_of(starts)
        for seed in itertools.count():
            factors = np.random.default_rng(seed).integers(2**33, 2**34, _LONGEST_WORD)
            keys = np.zeros(len(words), np.int64)
            np.add.at(keys, owners, points * factors[np.arange(len(points)) - starts[owners]])
            order, buckets = hash_layout(keys, _WORDS_A_BUCKET)
            remainders, width = keys[order] % _KEPT_HASHES, longest_list(buckets)
            if all((remainders[gap:] != remainders[:-gap]).all() for gap in range(1, 2 * width)):
                break
        found, kept = narrowed(np.maximum(ids[order], UNKNOWN_ID)), remainders.astype(np.int32)
        super().__init__({"factors": factors, "keys": kept, "buckets": narrowed(buckets), "ids": found}, **kwargs)
        self.bucket_width = longest_list(buckets)
        self.rule = rule_of(vocabulary)

    def read(self, text: tf.Tensor) -> Words:
        """Reads one text, given as uint8 [bytes], in ops that TFLite has builtin."""
        words = self.read_characters(Characters.of_bytes(text))
        # The fixed shape of `starts` tells the layers that there is exactly one text.
        return words._replace(starts=tf.stack([0, size(words.ids)]))

    def read_characters(self, characters: Characters) -> Words:
        spelling, marks = spell_with_marks(characters, self.rule)
        factors = take(self.tables["factors"], spelling.place % _LONGEST_WORD, tf.int64)
        keys = spelling.by_token(tf.cast(spelling.points, tf.int64) * factors)
        kept = tf.cast(keys % _KEPT_HASHES, tf.int32)
        ids = take(self.tables["ids"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width, kept))
        ids *= tf.cast(tf.not_equal(keys, 0), tf.int32)
        return Words(ids, *spelling.token_texts(), characters=characters, marks=marks)
