"""From scores to probabilities that mean what they say."""

from typing import Any

import keras
import tensorflow as tf

_UNINFORMED = 0.01  # Shrinks the scores of a text with nothing known, keeping only their order.
_UNINFORMED_SCORE = -2.0  # With several labels a text, each then has a probability of 0.12.


@keras.saving.register_keras_serializable("tcv_keras")
class Calibration(keras.layers.Layer):
    """Temperature scaling with one factor for each source of scores, fitted on development data.

    Takes scores [sources, batch, classes] and `informed` [batch], false for a text with nothing known.
    """

    def __init__(self, sources: int, multi_label: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sources, self.multi_label = sources, multi_label
        self.factors = self.add_weight((sources,), "ones", trainable=False, name="factors")
        self.built = True

    def logits(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(scores * self.factors.value[:, None, None], 0)

    def call(self, scores: tf.Tensor, informed: tf.Tensor) -> tf.Tensor:
        logits = self.logits(scores)
        logits = tf.where(informed[:, None], logits, _UNINFORMED * logits + _UNINFORMED_SCORE)
        return tf.sigmoid(logits) if self.multi_label else tf.nn.softmax(logits)
