"""Infers the vector of a text that training never saw, without randomness."""

from typing import Any

import keras
import tensorflow as tf

from tcv_keras.layers.table_layers import Table, TableLayer


@keras.saving.register_keras_serializable("tcv_keras")
class TextInference(TableLayer):
    """Maps m [batch, width], the mean output vector of a text's units, to its vector v (TCV, equations 8 and 9).

    With the output vectors u frozen, the objective m.v - log mean_n exp(u_n.v) - l2 |v|^2 / 2 is concave. The sample is
    whitened and centred, so the curvature is close to 1 + l2, and a few steps converge.

    Args:
        sample: Output vectors [n, width] that stand for those of all units.
        steps: The number of steps of gradient ascent.
        l2: The weight of the penalty on the length of v.

    >>> sample = np.random.default_rng(0).normal(size=(100, 8))
    >>> TextInference(sample)(tf.ones((2, 8))).shape
    TensorShape([2, 8])
    """

    def __init__(self, sample: Table, steps: int = 6, l2: float = 4.0, **kwargs: Any) -> None:
        super().__init__({"sample": sample}, **kwargs)
        self.steps, self.l2 = steps, l2

    def call(self, means: tf.Tensor) -> tf.Tensor:
        sample = self.tables["sample"].value
        vectors = means / (1 + self.l2)
        for step in range(1, self.steps):
            expected = tf.nn.softmax(tf.matmul(vectors, sample, transpose_b=True)) @ sample
            # Shrinking steps damp the swings of very short texts, for which the curvature is larger.
            vectors += (means - expected - self.l2 * vectors) / ((1 + self.l2) * step**0.5)
        return vectors * tf.cast(tf.reduce_max(tf.abs(means), 1, keepdims=True) > 0, tf.float32)
