"""Converts a model to one TFLite graph of builtin ops, which takes UTF-8 bytes. `forms.py` makes the files from it.

The converter sees an encoder's matrices and the threshold only as inputs, and `flatbuffer.py` then gives them their
values. That takes a fifth of the time, and lets an export change its threshold without TensorFlow.
"""

import tempfile
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert import convert_saved_model

from tcv_keras.encoders.rounding import RoundedWeights, Rows
from tcv_keras.encoders.transformer import Packing, TransformerBlock, Weights
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.export.four_bits import four_bit_kernels
from tcv_keras.export.string_outputs import names
from tcv_keras.inference.answer_graph import AnswerGraph
from tcv_keras.inference.verdicts import NO_THRESHOLD, REASONS, Limits
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.models.base import Tensors, TextModel
from tcv_keras.models.vocabulary import commonest_words, rounded_weights
from tcv_keras.startup import silenced

_MOST_BYTES = 1.5e9  # A flatbuffer cannot pass 2 GB.


def can_convert(model: TextModel) -> bool:
    weights = sum(np.prod(each.shape) * np.dtype(each.dtype).itemsize for each in model.weights)
    return (model.encoder is None or model.encoder.fits_tflite) and weights < _MOST_BYTES


def convert(
    model: TextModel, quantise: bool = True, four_bit_layers: tuple[str, ...] = (), piece_group: int | None = None
) -> Flatbuffer:
    """The graph, which declines no text.

    Args:
        quantise: Whether an encoder and the tables of vectors get eight bits a weight.
        four_bit_layers: The dense layers of each of an encoder's blocks that get four bits instead.
        piece_group: That of `RoundedWeights`, if it is not to be the model's usual one.
    """
    kernels: dict[str, Rows] = {}
    given: dict[str, tf.Tensor] = {}
    if quantise and model.encoder:
        weights = rounded_weights(model, piece_group)
        if four_bit_layers:
            weights.kernels |= four_bit_kernels(model.encoder, four_bit_layers, commonest_words(model))
        in_file = _WeightsInFile(weights, model.encoder.transformer.blocks)
        model, kernels, given = model.with_encoder(model.encoder.with_weights(in_file)), in_file.kernels, in_file.given
    graph, reader = AnswerGraph(model), ByteReader(unpack_strings(model.conceptualizer.array("word_text")))
    description = _describe(graph)
    limits = NO_THRESHOLD.limits(description["labels"])._asdict() if graph.judge else {}
    specs = {name: tf.TensorSpec([None], tf.uint8, name) for name in model.text_inputs}
    specs |= {name: tf.TensorSpec(rows.codes.shape, name=name) for name, rows in kernels.items()}
    specs |= {name: tf.TensorSpec(values.shape, name=name) for name, values in limits.items()}

    def outputs(**inputs: tf.Tensor) -> Tensors:
        given.update(inputs)
        return _outputs(graph, description, reader, inputs)

    file = Flatbuffer(_converted(tf.function(outputs, autograph=False).get_concrete_function(**specs)))
    file.take_converted(description)
    for name, rows in kernels.items():
        file.set_kernel(name, *rows)
    for name, values in limits.items():
        file.set_constant(name, values)
    if quantise:
        file.quantise_tables()
    return file


class _WeightsInFile(Weights):
    """Takes the tables from the rounded `weights`, and their matrices from the graph's `given` inputs."""

    def __init__(self, weights: RoundedWeights, blocks: Sequence[TransformerBlock]) -> None:
        super().__init__()
        self._weights, kernels = weights, dict(weights.kernels)
        for block in blocks:  # One product gives the queries, already scaled, with the keys and the values.
            query, key, value = (kernels.pop(id(layer.kernel)) for layer in (block.query, block.key, block.value))
            query = query._replace(steps=query.steps * _scale(block))
            kernels[id(block)] = Rows(*map(np.concatenate, zip(query, key, value, strict=True)))
        self._inputs = {key: f"kernel_{number}" for number, key in enumerate(kernels)}
        self.kernels = {self._inputs[key]: rows for key, rows in kernels.items()}
        self.given: Tensors = {}

    def rows(self, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        return self._weights.rows(table, ids)

    def product(self, states: tf.Tensor, kernel: keras.Variable | TransformerBlock) -> tf.Tensor:
        return tf.matmul(states, self.given[self._inputs[id(kernel)]], transpose_b=True)

    def attend(self, block: TransformerBlock, states: tf.Tensor, bias: tf.Tensor, packing: Packing) -> tf.Tensor:
        """The same function in fewer passes, and with a sum whose order does not depend on the padding.

        That of LiteRT's softmax does, and rounding to eight bits would blow that up until a batch changed its answers.
        """
        width, heads, length, head = block.width, block.heads, tf.shape(packing.rows)[1], tf.range(block.heads)
        with tf.init_scope():
            offsets = np.concatenate(
                [block.query.bias.numpy() * _scale(block), block.key.bias.numpy(), block.value.bias.numpy()]
            )
        parts = tf.reshape(tf.nn.bias_add(self.product(states, block), offsets), [-1, width // heads])
        by_head = tf.expand_dims(packing.rows * 3 * heads, 1) + head[:, None]
        query, key, value = (tf.gather(parts, by_head + part * heads) for part in range(3))
        scores = tf.matmul(query, key, transpose_b=True) + bias
        shares = tf.exp(scores - tf.reduce_max(scores, -1, keepdims=True))
        mixed = tf.reshape((shares @ value) / (shares @ tf.ones([length, 1])), [-1, width // heads])
        by_piece = tf.expand_dims(packing.places + packing.places // length * (heads - 1) * length, 1) + head * length
        return tf.reshape(tf.gather(mixed, by_piece), [-1, width])


def _scale(block: TransformerBlock) -> float:
    return (block.width // block.heads) ** -0.5


def _converted(function: Any) -> bytes:
    """`TFLiteConverter` makes the same call, but spends twice as long again on loading the graph into Python."""
    holder = tf.Module()
    holder.used = list(function.variables)
    with tempfile.TemporaryDirectory() as folder, silenced():
        tf.saved_model.save(holder, folder, function)
        return convert_saved_model(
            saved_model_dir=folder,
            saved_model_version=1,
            saved_model_tags={"serve"},
            saved_model_exported_names=["serving_default"],
            target_ops={tf.lite.OpsSet.TFLITE_BUILTINS},
        )


def _describe(graph: AnswerGraph) -> dict[str, Any]:
    """The graph's description, in which each field also names its output."""
    description: dict[str, Any] = graph.describe(NO_THRESHOLD) | {"batches": graph.model.takes_batches}
    prefix = "value_" if graph.judge else ""
    description["fields"] = [field | {"output": prefix + field["name"]} for field in description["fields"]]
    return description | ({"things": list(description["things"])} if "things" in description else {})


def _outputs(graph: AnswerGraph, description: dict[str, Any], reader: ByteReader, inputs: Tensors) -> Tensors:
    """All that either form of the file may give.

    Each field of an answer has an output of floats, and the kit's clients read only those. The other outputs spare a
    program the description, if it wants no more than the verdict.
    """
    model, fields = graph.model, {field["name"]: field for field in description["fields"]}
    words = [model.read_once(model.read(inputs[name], reader)) for name in model.text_inputs]
    threshold = Limits(*(inputs[name] for name in Limits._fields)) if graph.judge else NO_THRESHOLD
    tensors = graph(threshold, *words)
    outputs = {field["output"]: tf.cast(tensors[name], tf.float32) for name, field in fields.items()}
    vector = model.vector(words[0])
    description["vector_width"] = vector.shape[1]
    if not graph.judge:
        return outputs
    outputs |= {name: tensors[name] for name in ("probabilities", "truncated", "unfamiliar", "answered")}
    outputs |= {name: names(fields[name], tensors[name]) for name in ("label", "reason")}
    outputs |= {"labels": tf.constant(description["labels"]), "value_familiarity": tensors["familiarity"]}
    outputs |= {"things": tensors["entities"][0, :, :3]} if "entities" in tensors else {}
    answered = tf.expand_dims(tensors["answered"], 1)
    # In `verdict`, raw markup counts as a text in which there is nothing to read.
    verdict = tensors | {"reason": tf.minimum(tensors["reason"], REASONS.index("empty"))}
    parts = [tf.cast(verdict[name], tf.int32) for name in ("choice", "reason", "truncated", "unfamiliar")]
    return outputs | {
        "vector": vector,
        "probabilities_and_answered": tf.concat([tensors["probabilities"], answered], 1),
        "verdict": tf.concat(parts, 0),
    }
