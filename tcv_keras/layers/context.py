"""The context layer of CCRCNN."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.ops import list_ops

_KEEP_STATE = 1e4  # Adding this to an update gate makes the step leave the state unchanged.


@keras.saving.register_keras_serializable("tcv_keras")
class BidirectionalGRU(keras.layers.Layer):
    """Maps words [batch, length, input_width] and their mask to CCRCNN's contexts [batch, length, 2 * units].

    It computes what Keras's `Bidirectional(GRU(units))` does. On a CPU the time depends on the number of ops in a step,
    so both directions share one loop, and all that does not depend on the state is done before it.

    Args:
        input_width: The width of the word vectors.
        units: The width of each direction's state.

    >>> BidirectionalGRU(8, 3)(tf.ones((2, 5, 8)), tf.sequence_mask([5, 2])).shape
    TensorShape([2, 5, 6])
    """

    def __init__(self, input_width: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_width, self.units = input_width, units
        # Each weight holds the forward direction's update, reset and candidate parts, then the backward one's.
        self.kernel = self.add_weight((input_width, 6 * units), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((6 * units,), "zeros", name="bias")
        self.recurrent_kernel = self.add_weight((units, 6 * units), "orthogonal", name="recurrent_kernel")
        self.built = True

    def call(self, words: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        units = self.units
        absent = 1 - tf.expand_dims(tf.cast(tf.transpose(present), words.dtype), -1)
        parts = tf.split(tf.transpose(tf.matmul(words, self.kernel) + self.bias, [1, 0, 2]), 6, -1)
        parts[0], parts[3] = parts[0] + _KEEP_STATE * absent, parts[3] + _KEEP_STATE * absent
        # The state holds both directions side by side, and zeros in the matrix keep them from mixing.
        inputs = tf.concat([part for gate in range(3) for part in (parts[gate], tf.reverse(parts[gate + 3], [0]))], -1)
        blocks = tf.split(self.recurrent_kernel, 6, -1)
        matrix = tf.concat(
            [
                tf.pad(blocks[gate + 3 * backward], [[units * backward, units * (1 - backward)], [0, 0]])
                for gate in range(3)
                for backward in (0, 1)
            ],
            1,
        )

        def advance(state: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
            given = tf.split(step, 3, -1)
            update, reset, candidate = tf.split(tf.matmul(state, matrix), 3, -1)
            candidate = tf.tanh(given[2] + tf.sigmoid(given[1] + reset) * candidate)
            return candidate + tf.sigmoid(given[0] + update) * (state - candidate)

        forward, backward = tf.split(_scan(advance, inputs, tf.zeros_like(inputs[0, :, : 2 * units])), 2, -1)
        return tf.transpose(tf.concat([forward, tf.reverse(backward, [0])], -1), [1, 0, 2])


def _scan(advance: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
    """Does what `tf.scan` does, which TFLite converts only if the number of rows in a batch is fixed."""
    count, shape = tf.shape(inputs)[0], tf.shape(state)
    steps = list_ops.tensor_list_from_tensor(inputs, tf.shape(inputs)[1:])

    def step(at: tf.Tensor, state: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
        given = tf.reshape(list_ops.tensor_list_get_item(steps, at, inputs.dtype), [-1, inputs.shape[2]])
        state = tf.ensure_shape(advance(state, given), state.shape)
        return at + 1, state, list_ops.tensor_list_set_item(states, at, state)

    start = 0, state, list_ops.tensor_list_reserve(shape, count, state.dtype)
    states = list_ops.tensor_list_stack(tf.while_loop(lambda at, *_: at < count, step, start)[2], state.dtype)
    return tf.reshape(states, [count, shape[0], state.shape[1]])
