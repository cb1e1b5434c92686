"""An encoder's weights as a TFLite file has them: eight bits each, and fewer for the vectors of rare pieces."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy.cluster import vq

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.transformer import Weights
from tcv_keras.files.cache import cached_arrays
from tcv_keras.version import __version__

_CODES = 256
_EXACT_PIECES = 1500  # This many pieces of the commonest words are never packed.
_SAMPLE = 30_000
_PARTS = ("codes", "groups", "scales", "spreads", "means")


class Rows(NamedTuple):
    """A matrix as whole `codes` [rows, columns], which count in each row's own `steps` [rows]."""

    codes: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Rows":
        steps = np.maximum(np.abs(matrix).max(axis=1) / 127, np.float32(1e-12))
        return cls(np.rint(matrix / steps[:, None]).astype(np.int8, order="C"), steps)

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(self.codes, rows), tf.float32) * tf.expand_dims(tf.gather(self.steps, rows), -1)


class RoundedWeights(Weights):
    """`kernels` has each dense layer's matrix [outputs, inputs], by the id of its variable.

    Args:
        piece_group: One byte stands for this many elements of a rare piece's vector. With 1, none is packed.
        commonest_first: The words whose pieces are not rare.
    """

    def __init__(self, encoder: Encoder, piece_group: int, commonest_first: Sequence[str]) -> None:
        super().__init__()
        transformer = encoder.transformer
        self.kernels = {id(kernel): Rows.of(kernel.numpy().T) for kernel in transformer.kernels}
        self._matrix = functools.cache(lambda key: tf.constant(self.kernels[key].codes.astype(np.float32)))
        pieces, positions = transformer.piece_table, transformer.position_table
        self._tables: dict[int, Rows | _PackedPieces] = {id(positions): Rows.of(positions.numpy())}
        if piece_group > 1:
            ids = encoder.read(tf.constant(commonest_first)).ids.numpy()
            exact = np.array(list(dict.fromkeys(ids.ravel()))[:_EXACT_PIECES])
            self._tables[id(pieces)] = _PackedPieces(pieces.numpy(), exact, piece_group)
        else:
            self._tables[id(pieces)] = Rows.of(pieces.numpy())

    def product(self, states: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        with tf.init_scope():  # A graph then refers to the matrix, and does not hold a copy.
            matrix = self._matrix(id(kernel))
        return tf.matmul(states, matrix, transpose_b=True) * self.kernels[id(kernel)].steps

    def rows(self, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        vectors = self._tables[id(table)].gather(tf.reshape(ids, [-1]))
        return tf.reshape(vectors, [*tf.unstack(tf.shape(ids)), table.shape[1]])


class _PackedPieces:
    """Holds each group of elements as the nearest of 256, around its columns' means and by its row's scale."""

    def __init__(self, table: np.ndarray, exact: np.ndarray, group: int) -> None:
        # The table is seldom tuned, so every run of one encoder has the same.
        key = ["pieces", hashlib.sha256(table.data).hexdigest(), group, __version__]
        self._packed = cached_arrays(key, lambda: _packed(table, group))
        # A piece is the sum of its packed and its exact vector, of which one is zero.
        self._exact = Rows.of(np.pad(table[exact] - self._packed["means"], [(1, 0), (0, 0)]))
        self._exact_rows = np.zeros(len(table), np.int16)
        self._exact_rows[exact], self._packed["scales"][exact] = 1 + np.arange(len(exact)), 0

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        codes, groups, scales, spreads, means = (self._packed[name] for name in _PARTS)
        found = tf.gather(groups, tf.cast(tf.gather(codes, rows), tf.int32))
        standard = tf.reshape(found, [-1, codes.shape[1] * groups.shape[1]])[:, : len(means)]
        rounded = standard * tf.gather(scales, rows)[:, None] * spreads + means
        return rounded + self._exact.gather(tf.cast(tf.gather(self._exact_rows, rows), tf.int32))


def _packed(table: np.ndarray, group: int) -> dict[str, np.ndarray]:
    means, spreads = table.mean(axis=0), table.std(axis=0) + np.float32(1e-12)
    standard = (table - means) / spreads
    scales = np.sqrt((standard**2).mean(axis=1)) + np.float32(1e-9)
    points = np.pad(standard / scales[:, None], [(0, 0), (0, -table.shape[1] % group)]).reshape(-1, group)
    sample = points[np.random.default_rng(0).permutation(len(points))[:_SAMPLE]]
    groups = vq.kmeans2(sample, sample[:_CODES], minit="matrix")[0]
    codes = _nearest(points, groups).astype(np.uint8).reshape(len(table), -1)
    return dict(zip(_PARTS, (codes, groups, scales, spreads, means), strict=True))


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Takes a third of the time of SciPy's `vq`, since it needs no distances."""
    planes = np.vstack([centres.T, -np.square(centres).sum(axis=1) / 2])
    parts = np.array_split(np.pad(points, [(0, 0), (0, 1)], constant_values=1), 1 + len(points) // 256)
    return np.concatenate([(part @ planes).argmax(axis=1) for part in parts])
