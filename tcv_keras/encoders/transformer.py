"""A post-norm transformer encoder, which is what BERT, DistilBERT, RoBERTa and MPNet all are."""

import functools
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

# The keys are the names that Hugging Face's configurations use.
ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5)),  # tf.nn.gelu uses erfc, which is far slower.
    "relu": tf.nn.relu,
    "silu": keras.activations.silu,
    "swish": keras.activations.silu,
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


class Weights:
    """Gives a transformer its weights, in the `dtype` that it is to compute in. Exports keep them in other forms."""

    def __init__(self, dtype: tf.DType = tf.float32) -> None:
        self.dtype = dtype

    def whole(self, variable: keras.Variable) -> tf.Tensor:
        return tf.cast(variable.value, self.dtype)

    def product(self, states: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        return tf.matmul(states, self.whole(kernel))

    def rows(self, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(table.value, ids)

    def attend(self, block: "TransformerBlock", states: tf.Tensor, bias: tf.Tensor, packing: Packing) -> tf.Tensor:
        """Mixes the values of each text's pieces [pieces, width], by the block's self-attention."""
        width, heads = block.width, block.heads
        parts = (layer.apply(states, self) for layer in (block.query, block.key, block.value))
        shape = tf.stack([tf.shape(bias)[0], tf.shape(bias)[3], heads, width // heads])
        query, key, value = (
            tf.transpose(tf.reshape(tf.gather(part, packing.rows), shape), [0, 2, 1, 3]) for part in parts
        )
        attention = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * (width // heads) ** -0.5 + bias)
        return tf.gather(tf.reshape(tf.transpose(attention @ value, [0, 2, 1, 3]), [-1, width]), packing.places)


FLOAT32 = Weights()


class _HalvedOnDisk(keras.layers.Layer):
    """Saves a weight as float16 if that loses nothing. Loading widens it again."""

    def save_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        whole: dict[str, keras.Variable] = {}
        super().save_own_variables(whole)
        for name, variable in whole.items():
            store[name] = halved(variable.numpy())


# Stored files find the weights of the next two classes by the classes' names, which must therefore stay.
class Dense(_HalvedOnDisk):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Pretrained weights follow, so drawing random ones would only take time.
        self.kernel, self.bias = self.add_weight((inputs, outputs), "zeros"), self.add_weight((outputs,), "zeros")
        self.built = True

    def apply(self, states: tf.Tensor, weights: Weights) -> tf.Tensor:
        return tf.nn.bias_add(weights.product(states, self.kernel), weights.whole(self.bias))


class LayerNormalization(keras.layers.Layer):
    """A layer norm in a third of the ops of Keras's. It always computes in float32."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.gamma, self.beta = self.add_weight((width,), "ones"), self.add_weight((width,), "zeros")
        self.epsilon, self.built = epsilon, True

    def apply(self, states: tf.Tensor) -> tf.Tensor:
        centred = states - tf.reduce_mean(states, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + self.epsilon) * self.gamma.value + self.beta.value


@keras.saving.register_keras_serializable("tcv_keras")
class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a feed-forward network, each with a residual and a layer norm."""

    def __init__(
        self, width: int, heads: int, inner_width: int, epsilon: float, activation: str = "gelu", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.heads, self.activation = width, heads, ACTIVATIONS[activation]
        self.query, self.key, self.value, self.merge = (Dense(width, width) for _ in range(4))
        self.attention_norm = LayerNormalization(width, epsilon)
        self.expand, self.contract = Dense(width, inner_width), Dense(inner_width, width)
        self.output_norm = LayerNormalization(width, epsilon)
        self.built = True

    @property
    def parts(self) -> list[keras.layers.Layer]:
        attention = [self.query, self.key, self.value, self.merge, self.attention_norm]
        return [*attention, self.expand, self.contract, self.output_norm]

    def apply(self, states: tf.Tensor, bias: tf.Tensor, packing: Packing, weights: Weights) -> tf.Tensor:
        """Transforms states [pieces, width], given an attention bias [batch, 1 or heads, 1 or length, length]."""
        attended = weights.attend(self, tf.cast(states, weights.dtype), bias, packing)
        states = self.attention_norm.apply(states + tf.cast(self.merge.apply(attended, weights), tf.float32))
        inner = self.activation(self.expand.apply(tf.cast(states, weights.dtype), weights))
        return self.output_norm.apply(states + tf.cast(self.contract.apply(inner, weights), tf.float32))


@keras.saving.register_keras_serializable("tcv_keras")
class Transformer(_HalvedOnDisk):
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
        self.piece_table = self.add_weight((pieces, width), "zeros")
        self.position_table = self.add_weight((positions, width), "zeros")
        self.distance_table = self.add_weight((2 * max_distance + 1, heads), "zeros", trainable=max_distance > 0)
        self.norm = LayerNormalization(width, epsilon)
        self.blocks = [TransformerBlock(width, heads, inner_width, epsilon, activation) for _ in range(blocks)]
        self.built = True

    def freeze(self, but: Sequence[TransformerBlock] = ()) -> None:
        tuned = {id(variable) for block in but for variable in block.weights}
        for variable in self.weights:
            variable.trainable = id(variable) in tuned

    @property
    def kernels(self) -> list[keras.Variable]:
        """The matrices of the dense layers, block by block. With the piece table, they are nearly all the weights."""
        return [part.kernel for block in self.blocks for part in block.parts if isinstance(part, Dense)]

    def round_to_float16(self) -> None:
        """Halves the files that hold the transformer, and moves a probability by about a thousandth."""
        for variable in (self.piece_table, *self.kernels):
            variable.assign(tf.cast(tf.cast(variable.value, tf.float16), tf.float32))

    def call(self, ids: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return self.apply(ids, present)

    def apply(self, ids: tf.Tensor, present: tf.Tensor, weights: Weights = FLOAT32) -> tf.Tensor:
        return self.upper(self.lower(ids, present, 0, weights), present, 0, weights)

    def lower(self, ids: tf.Tensor, present: tf.Tensor, split: int, weights: Weights) -> tf.Tensor:
        """The states [batch, length, width] after the first `split` blocks."""
        positions = weights.rows(self.position_table, tf.range(tf.shape(ids)[1]))
        states = self.norm.apply(weights.rows(self.piece_table, ids) + positions)
        return self._run_blocks(self.blocks[:split], states, present, 1, weights) if split else states

    def upper(self, states: tf.Tensor, present: tf.Tensor, split: int, weights: Weights) -> tf.Tensor:
        """Runs the remaining blocks on the states that `lower` gave after the first `split` blocks."""
        return self._run_blocks(self.blocks[split:], states, present, self.pooled_blocks, weights)

    def _run_blocks(
        self, blocks: list[TransformerBlock], states: tf.Tensor, present: tf.Tensor, pooled: int, weights: Weights
    ) -> tf.Tensor:
        packing, places = Packing.of(present), tf.range(tf.shape(present)[1])
        states = tf.gather(tf.reshape(states, [-1, self.width]), packing.places)
        bias = (tf.expand_dims(tf.expand_dims(tf.cast(present, tf.float32), 1), 1) - 1) * 1e4
        if self.max_distance:
            distances = tf.clip_by_value(places[None] - places[:, None], -self.max_distance, self.max_distance)
            bias += tf.transpose(tf.gather(self.distance_table.value, distances + self.max_distance), [2, 0, 1])
        bias, outputs = tf.cast(bias, weights.dtype), []
        for block in blocks:
            states = block.apply(states, bias, packing, weights)
            outputs.append(states)
        return tf.gather(tf.add_n(outputs[-pooled:]) / pooled, packing.rows)


def halved(values: np.ndarray) -> np.ndarray:
    """The values as float16 if that keeps them exactly, and otherwise as they are."""
    half = tf.cast(values, tf.float16)
    return half.numpy() if tf.reduce_all(tf.cast(half, tf.float32) == values) else values
