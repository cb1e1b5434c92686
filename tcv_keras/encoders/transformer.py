"""A post-norm transformer encoder, which is what BERT, DistilBERT, RoBERTa and MPNet all are."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

# The keys are the names that Hugging Face's configurations use.
ACTIVATIONS = {
    "gelu": "gelu",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), functools.partial(tf.nn.gelu, approximate=True)),
}


class Packing(NamedTuple):
    """Indices between a padded batch and its real pieces laid end to end, so that only attention computes padding."""

    rows: tf.Tensor  # [batch, length] This is the piece at each place. Padding repeats the piece before it.
    places: tf.Tensor  # [pieces] This is each piece's place in the flattened batch.

    @classmethod
    def of(cls, present: tf.Tensor) -> "Packing":
        flat = tf.reshape(tf.cast(present, tf.int32), [-1])
        rows = tf.reshape(tf.maximum(tf.cumsum(flat) - 1, 0), tf.shape(present))
        return cls(rows, tf.cast(tf.reshape(tf.where(flat > 0), [-1]), tf.int32))


@keras.saving.register_keras_serializable("tcv_keras")
class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a feed-forward network, each with a residual and a layer norm."""

    def __init__(
        self, width: int, heads: int, inner_width: int, epsilon: float, activation: str = "gelu", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.heads = width, heads
        dtype = self.dtype_policy
        # Pretrained weights follow, so drawing random ones would only take time.
        dense = functools.partial(keras.layers.Dense, kernel_initializer="zeros", dtype=dtype)
        self.query, self.key, self.value, self.merge = (dense(width) for _ in range(4))
        self.attention_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=dtype)
        self.expand = dense(inner_width, activation=ACTIVATIONS[activation])
        self.contract = dense(width)
        self.output_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=dtype)
        for layer in self.parts:
            layer.build((None, inner_width if layer is self.contract else width))
        self.built = True

    @property
    def parts(self) -> list[keras.layers.Layer]:
        attention = [self.query, self.key, self.value, self.merge, self.attention_norm]
        return [*attention, self.expand, self.contract, self.output_norm]

    def call(self, states: tf.Tensor, bias: tf.Tensor, packing: Packing | None = None) -> tf.Tensor:
        """Transforms states [pieces, width], given an attention bias [batch, 1 or heads, 1 or length, length].

        Without `packing`, the pieces are those of the padded batch.
        """
        head_width = self.width // self.heads
        shape = [tf.shape(bias)[0], tf.shape(bias)[3], self.heads, head_width]
        query, key, value = (
            tf.transpose(tf.reshape(_rows(layer(states), packing and packing.rows), shape), [0, 2, 1, 3])
            for layer in (self.query, self.key, self.value)
        )
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * head_width**-0.5 + bias)
        attended = tf.reshape(tf.transpose(weights @ value, [0, 2, 1, 3]), [-1, self.width])
        attended = _rows(attended, packing and packing.places)
        states = self.attention_norm(states + self.merge(attended))
        return self.output_norm(states + self.contract(self.expand(states)))


@keras.saving.register_keras_serializable("tcv_keras")
class Transformer(keras.layers.Layer):
    """Maps piece ids [batch, length] and their mask to [batch, length, width].

    `max_distance` above 0 adds MPNet's learned attention bias for each head and each distance up to it.
    Only stored runs have `pooled_blocks` above 1, which averages the outputs of that many last blocks.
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
        activation: str = "gelu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.positions = width, positions
        self.max_distance, self.pooled_blocks = max_distance, pooled_blocks
        self.piece_table = self.add_weight((pieces, width), "zeros", autocast=False)
        self.position_table = self.add_weight((positions, width), "zeros")
        self.distance_table = self.add_weight((2 * max_distance + 1, heads), "zeros", trainable=max_distance > 0)
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=self.dtype_policy)
        self.norm.build((None, None, width))
        self.blocks = [
            TransformerBlock(width, heads, inner_width, epsilon, activation, dtype=self.dtype_policy)
            for _ in range(blocks)
        ]
        self.built = True

    def freeze(self, but: Sequence[TransformerBlock] = ()) -> None:
        tuned = {id(variable) for block in but for variable in block.weights}
        for variable in self.weights:
            variable.trainable = id(variable) in tuned

    def call(self, ids: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return self.upper(self.lower(ids, present, 0), present, 0)

    def embed(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.piece_table.value, ids)

    def lower(self, ids: tf.Tensor, present: tf.Tensor, blocks: int) -> tf.Tensor:
        """The states [batch, length, width] after the first `blocks` blocks."""
        states = tf.cast(self.embed(ids), self.compute_dtype)
        positions = tf.gather(self.position_table.value, tf.range(tf.shape(ids)[1]))
        states = self.norm(states + tf.cast(positions, self.compute_dtype))
        return self._run_blocks(self.blocks[:blocks], states, present, 1) if blocks else tf.cast(states, tf.float32)

    def upper(self, states: tf.Tensor, present: tf.Tensor, blocks: int) -> tf.Tensor:
        """Runs the remaining blocks on the states that `lower` gave after the first `blocks` blocks."""
        return self._run_blocks(self.blocks[blocks:], states, present, self.pooled_blocks)

    def _run_blocks(
        self, blocks: list[TransformerBlock], states: tf.Tensor, present: tf.Tensor, pooled: int
    ) -> tf.Tensor:
        packing, places = Packing.of(present), tf.range(tf.shape(present)[1])
        states = tf.cast(tf.gather(tf.reshape(states, [-1, self.width]), packing.places), self.compute_dtype)
        bias = (tf.expand_dims(tf.expand_dims(tf.cast(present, self.compute_dtype), 1), 1) - 1) * 1e4
        if self.max_distance:
            distances = tf.clip_by_value(places[None] - places[:, None], -self.max_distance, self.max_distance)
            by_head = tf.transpose(tf.gather(self.distance_table.value, distances + self.max_distance), [2, 0, 1])
            bias += tf.cast(by_head, self.compute_dtype)
        outputs = []
        for block in blocks:
            states = block(states, bias, packing)
            outputs.append(tf.cast(states, tf.float32))
        return tf.gather(tf.add_n(outputs[-pooled:]) / pooled, packing.rows)


def _rows(values: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
    return values if rows is None else tf.gather(values, rows)
