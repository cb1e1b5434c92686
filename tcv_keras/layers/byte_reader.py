"""What `Conceptualizer.read` does, for one text given as bytes and without string ops."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.arrays import hash_layout, narrowed, owners_of
from tcv_keras.layers.indexing import Words, find, longest_list, scatter_add, size, take
from tcv_keras.layers.tables import TableLayer
from tcv_keras.text.byte_tokens import byte_tokens
from tcv_keras.text.sentences import UNKNOWN_ID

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

    def read(self, text: tf.Tensor) -> Words:
        points, token, place = byte_tokens(text)
        terms = tf.cast(points, tf.int64) * take(self.tables["factors"], place % _PLACES, tf.int64)
        keys = scatter_add(token, terms, token[-1] + 1)
        ids = take(self.tables["ids"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width))
        ids *= tf.cast(tf.not_equal(keys, 0), tf.int32)
        return Words(ids, tf.fill([size(ids)], 0), tf.stack([0, size(ids)]))
