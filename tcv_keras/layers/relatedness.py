"""The relatedness head: equations 10 to 13 of the TCV paper."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

RATINGS = np.arange(1, 6, dtype=np.float32)


def rating_distribution(ratings: np.ndarray) -> np.ndarray:
    """Equation 12: ratings [n] from 1 to 5, as distributions [n, 5] over the two nearest whole ratings."""
    return np.maximum(1 - np.abs(np.clip(ratings, 1, 5)[:, None] - RATINGS), 0).astype(np.float32)


@keras.saving.register_keras_serializable("tcv_keras")
class RelatednessHead(keras.layers.Layer):
    """Maps two vectors [batch, width] to logits [batch, 5], from their product and absolute difference.

    Beyond the paper: `projection` maps both vectors through one learned matrix first, and `hidden` adds a layer.
    """

    def __init__(self, width: int, projection: int = 0, hidden: int = 0, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.projection, self.hidden = width, projection, hidden
        self.dropout = keras.layers.Dropout(dropout)
        if projection:
            self.project = keras.layers.Dense(projection, use_bias=False, kernel_initializer="orthogonal")
            self.project.build((None, width))
        joined = 2 * (projection or width)
        if hidden:
            self.hidden_layer = keras.layers.Dense(hidden, activation="sigmoid")
            self.hidden_layer.build((None, joined))
        self.output_layer = keras.layers.Dense(len(RATINGS))
        self.output_layer.build((None, hidden or joined))
        self.built = True

    def call(self, left: tf.Tensor, right: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.projection:
            left, right = self.project(left), self.project(right)
        joined = self.dropout(tf.concat([left * right, tf.abs(left - right)], -1), training=training)
        return self.output_layer(self.hidden_layer(joined) if self.hidden else joined)
