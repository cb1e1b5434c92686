"""The relatedness head: equations 10 to 13 of the TCV paper."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

RATINGS = np.arange(1, 6, dtype=np.float32)
_ALIGNMENT_WIDTH = 6
# The six alignment cosines are centred and scaled up, or thousands of other inputs would outweigh them.
_USUAL_COSINE, _ALIGNMENT_SCALE = 0.75, 30.0


def rating_distribution(ratings: np.ndarray) -> np.ndarray:
    """Equation 12: ratings [n] from 1 to 5, as distributions [n, 5] over the two nearest whole ratings."""
    return np.maximum(1 - np.abs(np.clip(ratings, 1, 5)[:, None] - RATINGS), 0).astype(np.float32)


def alignment(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """How well two texts' tokens find partners in each other [batch, 6], from states [batch, tokens, width].

    A token's partner is the one with the highest cosine. Each text has a mean, a lowest and a highest such cosine. The
    lesser of the two texts' figures come first, and then the greater. Rows of zeros are padding.
    """
    # One more row of padding keeps each tensor from being empty.
    left, right = (tf.math.l2_normalize(tf.pad(side, [[0, 0], [0, 1], [0, 0]]), 2) for side in (left, right))
    present = [tf.sign(tf.reduce_max(tf.abs(side), 2)) for side in (left, right)]
    both = tf.expand_dims(present[0], 2) * tf.expand_dims(present[1], 1)
    cosines = tf.matmul(left, right, transpose_b=True) + both - 1
    sides = []
    for own, best in zip(present, (tf.reduce_max(cosines, 2), tf.reduce_max(cosines, 1)), strict=True):
        mean = tf.reduce_sum(best * own, 1) / tf.maximum(tf.reduce_sum(own, 1), 1)
        sides.append(tf.stack([mean, tf.reduce_min(best + 2 * (1 - own), 1), tf.reduce_max(best, 1)], 1))
    return tf.concat([tf.minimum(*sides), tf.maximum(*sides)], 1)


@keras.saving.register_keras_serializable("tcv_keras")
class RelatednessHead(keras.layers.Layer):
    """Maps two vectors [batch, width] to the logits [batch, 5] of the ratings 1 to 5 (TCV, equation 10).

    It reads the vectors' product and their absolute difference. The defaults give the paper's head.

    Args:
        width: The width of the vectors.
        projection: The width to which one learned matrix first maps both vectors, or 0 for none.
        hidden: The width of a hidden layer, or 0 for none.
        dropout: The share of the features that training drops.
        aligned: Whether the call also takes `cosines`, the `alignment` of the two texts.

    >>> RelatednessHead(8)(tf.ones((2, 8)), tf.zeros((2, 8))).shape
    TensorShape([2, 5])
    """

    def __init__(
        self,
        width: int,
        projection: int = 0,
        hidden: int = 0,
        dropout: float = 0.0,
        aligned: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.projection, self.hidden, self.aligned = width, projection, hidden, aligned
        self.dropout = keras.layers.Dropout(dropout)
        if projection:
            self.project = keras.layers.Dense(projection, use_bias=False, kernel_initializer="orthogonal")
            self.project.build((None, width))
        joined = 2 * (projection or width) + (_ALIGNMENT_WIDTH if aligned else 0)
        if hidden:
            self.hidden_layer = keras.layers.Dense(hidden, activation="sigmoid")
            self.hidden_layer.build((None, joined))
        self.output_layer = keras.layers.Dense(len(RATINGS))
        self.output_layer.build((None, hidden or joined))
        self.built = True

    def call(
        self, left: tf.Tensor, right: tf.Tensor, training: bool = False, cosines: tf.Tensor | None = None
    ) -> tf.Tensor:
        if self.projection:
            left, right = self.project(left), self.project(right)
        joined = self.dropout(tf.concat([left * right, tf.abs(left - right)], -1), training=training)
        if self.aligned:
            joined = tf.concat([joined, _ALIGNMENT_SCALE * tf.subtract(cosines, _USUAL_COSINE)], -1)
        return self.output_layer(self.hidden_layer(joined) if self.hidden else joined)
