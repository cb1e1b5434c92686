"""A post-norm transformer encoder, which is what BERT, DistilBERT, RoBERTa and MPNet all are."""

import functools
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tcv_keras")
class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a feed-forward network, each with a residual and a layer norm."""

    def __init__(self, width: int, heads: int, inner_width: int, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.heads = width, heads
        dtype = self.dtype_policy
        # Pretrained weights follow, so drawing random ones would only take time.
        dense = functools.partial(keras.layers.Dense, kernel_initializer="zeros", dtype=dtype)
        self.query, self.key, self.value, self.merge = (dense(width) for _ in range(4))
        self.attention_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=dtype)
        self.expand = dense(inner_width, activation="gelu")
        self.contract = dense(width)
        self.output_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=dtype)
        for layer in self.parts:
            layer.build((None, inner_width if layer is self.contract else width))
        self.built = True

    @property
    def parts(self) -> list[keras.layers.Layer]:
        attention = [self.query, self.key, self.value, self.merge, self.attention_norm]
        return [*attention, self.expand, self.contract, self.output_norm]

    def call(self, states: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        """states [batch * length, width] and attention bias [batch, 1 or heads, 1 or length, length]."""
        head_width = self.width // self.heads
        shape = [tf.shape(bias)[0], tf.shape(bias)[3], self.heads, head_width]
        query, key, value = (
            tf.transpose(tf.reshape(layer(states), shape), [0, 2, 1, 3]) for layer in (self.query, self.key, self.value)
        )
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * head_width**-0.5 + bias)
        attended = tf.reshape(tf.transpose(weights @ value, [0, 2, 1, 3]), [-1, self.width])
        states = self.attention_norm(states + self.merge(attended))
        return self.output_norm(states + self.contract(self.expand(states)))


@keras.saving.register_keras_serializable("tcv_keras")
class Transformer(keras.layers.Layer):
    """Maps piece ids [batch, length] and their mask to [batch, length, width].

    The result is the mean of the outputs of the last `pooled_blocks` blocks. `max_distance` above 0 adds
    MPNet's learned attention bias for each head and each distance up to it.
    """

    def __init__(
        self,
        pieces: int,
        positions: int,
        width: int,
        blocks: int,
        heads: int,
        inner_width: int,
        epsilon: float,
        max_distance: int = 0,
        pooled_blocks: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.positions = width, positions
        self.max_distance, self.pooled_blocks = max_distance, pooled_blocks
        self.piece_table = self.add_weight((pieces, width), "zeros", autocast=False)
        self.position_table = self.add_weight((positions, width), "zeros")
        self.distance_table = self.add_weight((2 * max_distance + 1, heads), "zeros", trainable=max_distance > 0)
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=self.dtype_policy)
        self.norm.build((None, width))
        self.blocks = [
            TransformerBlock(width, heads, inner_width, epsilon, dtype=self.dtype_policy) for _ in range(blocks)
        ]
        self.built = True

    def call(self, ids: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        places = tf.range(tf.shape(ids)[1])
        states = tf.cast(tf.gather(self.piece_table.value, ids), self.compute_dtype)
        states = self.norm(tf.reshape(states + tf.gather(self.position_table, places), [-1, self.width]))
        bias = (tf.cast(present, self.compute_dtype)[:, None, None, :] - 1) * 1e4
        if self.max_distance:
            distances = tf.clip_by_value(places[None] - places[:, None], -self.max_distance, self.max_distance)
            bias += tf.transpose(tf.gather(self.distance_table, distances + self.max_distance), [2, 0, 1])
        outputs = []
        for block in self.blocks:
            states = block(states, bias)
            outputs.append(tf.cast(states, tf.float32))
        pooled = tf.add_n(outputs[-self.pooled_blocks :]) / self.pooled_blocks
        return tf.reshape(pooled, [tf.shape(ids)[0], tf.shape(ids)[1], self.width])
