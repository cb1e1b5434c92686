"""Kim's convolutional encoder."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tcv_keras")
class ConvolutionPool(keras.layers.Layer):
    """Maps words [batch, length, input_width] and their mask to [batch, len(widths) * filters], as in Kim (2014).

    Padding is zeroed before the filters and left out of the maximum, so it cannot change the result.

    Args:
        input_width: The width of the word vectors.
        widths: How many words each kind of filter spans.
        filters: The number of filters of each width.

    >>> ConvolutionPool(8, widths=[2, 3], filters=4)(tf.ones((2, 5, 8)), tf.sequence_mask([5, 2])).shape
    TensorShape([2, 8])
    """

    def __init__(self, input_width: int, widths: Sequence[int], filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.convolutions = [keras.layers.Conv1D(filters, width, padding="same", activation="relu") for width in widths]
        for convolution in self.convolutions:
            convolution.build((None, None, input_width))
        self.built = True

    def call(self, words: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        keep = tf.expand_dims(tf.cast(present, words.dtype), -1)
        words = words * keep
        return tf.reduce_max(tf.concat([convolution(words) for convolution in self.convolutions], -1) * keep, 1)
