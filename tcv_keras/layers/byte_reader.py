"""What `Conceptualizer.read` does, without tensorflow-text and without a table of strings."""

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

_PLACES = 251


class ByteReader(TableLayer):
    """Finds a word by its hash: the sum of its characters, each times a random factor for its place.

    No two words of the vocabulary share a hash. An unknown word takes one's hash less than once in a million.
    """

    def __init__(self, vocabulary: Sequence[str], **kwargs: Any) -> None:
        # END, with no characters, hashes to 0. UNKNOWN is what is left when nothing is found.
        ids = np.array(
            [
                index
                for index, word in enumerate(vocabulary)
                if index == 0 or (index > UNKNOWN_ID and len(word) <= _PLACES)
            ]
        )
        words = ["", *(vocabulary[index] for index in ids[1:])]
        starts = np.cumsum([0, *map(len, words)])
        points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32).astype(np.int64)
        owners = owners_of(starts)
        for seed in itertools.count():
            factors = np.random.default_rng(seed).integers(2**33, 2**34, _PLACES)
            keys = np.zeros(len(words), np.int64)
            np.add.at(keys, owners, points * factors[np.arange(len(points)) - starts[owners]])
            if len(np.unique(keys)) == len(keys):
                break
        order, buckets = hash_layout(keys)
        found = narrowed(np.maximum(ids[order], UNKNOWN_ID))
        super().__init__(
            {"factors": factors, "keys": keys[order], "buckets": narrowed(buckets), "ids": found}, **kwargs
        )
        self.bucket_width = longest_list(buckets)
        self.rule = rule_of(vocabulary)

    def read(self, text: tf.Tensor) -> Words:
        """One text as uint8 [bytes], in ops that TFLite has builtin."""
        words = self._read(Characters.of_bytes(text))
        return words._replace(
            starts=tf.stack([0, size(words.ids)])
        )  # Of known size, which tells layers that it is one.

    def read_strings(self, texts: tf.Tensor) -> Words:
        """Strings [batch], of which there is at least one, in core TensorFlow ops."""
        return self._read(Characters.of_strings(texts))._replace(raw=texts)

    def _read(self, characters: Characters) -> Words:
        spelling, marks = spell_with_marks(characters, self.rule)
        factors = take(self.tables["factors"], spelling.place % _PLACES, tf.int64)
        keys = spelling.by_token(tf.cast(spelling.points, tf.int64) * factors)
        ids = take(self.tables["ids"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width))
        return Words(
            ids * tf.cast(tf.not_equal(keys, 0), tf.int32), *spelling.token_texts(), characters=characters, marks=marks
        )
