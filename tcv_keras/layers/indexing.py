"""A batch of word ids, and lookups in a knowledge base's integer arrays, in ops that TFLite has builtin.

Several of TFLite's kernels fail on empty tensors. Every text therefore ends in an END token that means
nothing, and selections always keep the last element.
"""

import itertools
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import PAIR
from tcv_keras.text.characters import Characters, expand, sum_by
from tcv_keras.text.paragraphs import Paragraphs


class Words(NamedTuple):
    """A batch of texts laid end to end, so that time and memory follow their total length."""

    ids: tf.Tensor  # [tokens]
    text: tf.Tensor  # [tokens] This is the number of each token's text.
    starts: tf.Tensor  # [texts + 1]
    raw: tf.Tensor | None = None  # [texts] Only a pretrained encoder needs the strings themselves.
    states: tf.Tensor | None = None  # These are the encoder's states for `raw`, if they are already computed.
    characters: Characters | None = None  # A reader that has decoded the texts leaves their characters here.
    marks: tf.Tensor | None = None  # [tokens] These are the `token_marks`, if any entity needs them.
    hidden: tf.Tensor | None = None  # [tokens] An entity that ends at a 1 is read as plain words.
    reading: Any = None  # This is a model's `Reading` of the words, where several outputs share one.
    paragraphs: Paragraphs | None = None  # If a model reads by paragraphs, each of them is one of the texts here.

    @classmethod
    def of(cls, ids: np.ndarray | tf.Tensor) -> "Words":
        """Builds a batch from the word ids of texts that each close with END."""
        ends = tf.cast(tf.equal(ids, 0), tf.int32)
        starts = tf.pad(tf.cast(tf.where(ends)[:, 0], tf.int32) + 1, [[1, 0]])
        return cls(tf.convert_to_tensor(ids), tf.cumsum(ends, exclusive=True), starts)

    @property
    def text_count(self) -> tf.Tensor:
        return size(self.starts) - 1

    @property
    def lengths(self) -> tf.Tensor:
        """The number of tokens in each text, without END."""
        return self.starts[1:] - self.starts[:-1] - 1

    def padded(self, values: tf.Tensor, max_length: int | None = None) -> tf.Tensor:
        """Rearranges values [tokens, ...], which are 0 at END, as [texts, longest, ...]."""
        last = self.starts[1:] - 1
        longest = tf.maximum(tf.reduce_max(last - self.starts[:-1]), 1)
        places = tf.range(longest if max_length is None else tf.minimum(longest, max_length))
        return tf.gather(values, tf.minimum(self.starts[:-1, None] + places, last[:, None]))

    def weighted_sum(self, text: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor, table: keras.Variable) -> tf.Tensor:
        """Each text's weighted sum of the table's rows, given the text, row and weight [n] of each term."""
        if self.starts.shape[0] == 2:  # TFLite reads one text at a time, and has no sparse product.
            return tf.reduce_sum(weights[:, None] * tf.gather(table.value, rows), 0, keepdims=True)
        if self.paragraphs is not None:
            return sum_by(text, weights[:, None] * tf.gather(table.value, rows), self.text_count)
        # A sparse product never holds a vector for every token, which a long text could not afford.
        entries = tf.cast(tf.stack([text, rows], 1), tf.int64)
        shape = tf.cast([self.text_count, table.shape[0]], tf.int64)
        summed = tf.sparse.sparse_dense_matmul(tf.SparseTensor(entries, weights, shape), table.value)
        return tf.ensure_shape(summed, [None, table.shape[1]])

    def sum_rows(self, text: tf.Tensor, rows: tf.Tensor, table: keras.Variable, weights: keras.Variable) -> tf.Tensor:
        """Computes `weighted_sum` twice as fast, provided that `text` ascends and each row has a fixed weight."""
        if self.starts.shape[0] == 2 or self.paragraphs is not None:
            return self.weighted_sum(text, rows, take(weights, rows, tf.float32), table)
        distinct, places = tf.unique(rows)
        weighted = tf.gather(table.value, distinct) * take(weights, distinct, tf.float32)[:, None]
        return tf.sparse.segment_sum(weighted, places, text, num_segments=self.text_count)


class Reader(Protocol):
    """A model, a conceptualizer, or the reader of an export."""

    def read(self, texts: tf.Tensor, /) -> Words: ...


def size(values: tf.Tensor) -> tf.Tensor:
    return tf.shape(values)[0]


def unit_length(vectors: tf.Tensor) -> tf.Tensor:
    """Scales rows to length 1. A row of zeros stays so, and has a finite gradient."""
    return vectors * tf.math.rsqrt(tf.maximum(tf.reduce_sum(vectors * vectors, 1, keepdims=True), 1e-20))


def take(table: keras.Variable, indices: tf.Tensor, dtype: tf.DType = tf.int32) -> tf.Tensor:
    return tf.cast(tf.gather(table.value, indices), dtype)


def select(mask: tf.Tensor) -> tf.Tensor:
    """The indices at which mask [n] is set, and the last index."""
    return tf.cast(tf.reshape(tf.where(tf.concat([mask[:-1], [True]], 0)), [-1]), tf.int32)


def pair_keys(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.cast(first, tf.int64) * PAIR + tf.cast(second, tf.int64)


def list_places(starts: keras.Variable, owners: tf.Tensor, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The places [..., width] of each owner's first entries, 0 beyond its last, and which ones are real."""
    places = tf.expand_dims(take(starts, owners), -1) + tf.range(width)
    real = places < tf.expand_dims(take(starts, owners + 1), -1)
    return places * tf.cast(real, tf.int32), real


def list_entries(starts: keras.Variable, owners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The owner's index and the place of every entry in the lists of `owners` [n]. No list may be empty."""
    first = take(starts, owners)
    index, place = expand(take(starts, owners + 1) - first)
    return index, tf.gather(first, index) + place


def longest_list(starts: np.ndarray) -> int:
    return max(1, int(np.diff(starts).max()))


def distinct_hashes(points: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws a factor for each column until all rows have different weighted sums. Returns the factors and sums."""
    for seed in itertools.count():
        factors = np.random.default_rng(seed).integers(2**bits, 2 ** (bits + 1), points.shape[1])
        if len(np.unique(keys := points @ factors)) == len(keys):
            break
    return factors, keys


def find(
    keys: tf.Tensor, stored: keras.Variable, buckets: keras.Variable, width: int, as_stored: tf.Tensor | None = None
) -> tf.Tensor:
    """The place of each key [n] in a `hash_layout` with at most `width` keys a bucket, or 0 if absent.

    Tables hold key 0, which sorts to place 0, to stand for absence. One that keeps only part of each key needs the keys
    `as_stored`.
    """
    bucket = tf.cast(keys % (buckets.shape[0] - 1), tf.int32)
    # Running on into the next bucket is harmless: its keys cannot be equal.
    places = tf.minimum(tf.range(width)[:, None] + take(buckets, bucket), stored.shape[0] - 1)
    is_found = tf.equal(tf.gather(stored.value, places), keys if as_stored is None else as_stored)
    return tf.reduce_max(places * tf.cast(is_found, tf.int32), 0)
