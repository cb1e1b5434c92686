"""Context-relevant concepts: equation 2 of the CCRCNN paper."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tcv_keras")
class ConceptAttention(keras.layers.Layer):
    """Weighs a word's concepts by its context: c_t = sum_j a_tj v_tj, a_t = softmax_j(v_tj W h_t) (CCRCNN, equation 2).

    It maps contexts h [..., context_width], concept vectors v [..., concepts, concept_width] and a mask [..., concepts]
    to c [..., concept_width] and a [..., concepts]. Both are zero for a word without concepts.

    Args:
        context_width: The width of the contexts.
        concept_width: The width of the concept vectors.

    >>> _, attention = ConceptAttention(4, 3)(tf.ones((1, 4)), tf.ones((1, 2, 3)), tf.constant([[True, False]]))
    >>> attention.numpy().tolist()
    [[1.0, 0.0]]
    """

    def __init__(self, context_width: int, concept_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.context_width, self.concept_width = context_width, concept_width
        self.kernel = self.add_weight((context_width, concept_width), "glorot_uniform", name="kernel")
        self.built = True

    def call(self, contexts: tf.Tensor, concepts: tf.Tensor, present: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        present = tf.cast(present, concepts.dtype)
        scores = tf.matmul(concepts, tf.expand_dims(tf.matmul(contexts, self.kernel), -1))[..., 0]
        attention = tf.nn.softmax(scores + (present - 1) * 1e9) * present
        return tf.matmul(tf.expand_dims(attention, -2), concepts)[..., 0, :], attention
