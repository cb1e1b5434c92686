"""The outputs of a TFLite file, and the description by which a client decodes them.

Each field of an answer has an output of floats, and the kit's clients read only those. The other outputs spare a
program the description, if it wants no more than the verdict.
"""

from typing import Any

import tensorflow as tf

from tcv_keras.export import portable
from tcv_keras.export.string_outputs import names
from tcv_keras.inference.answer_graph import AnswerGraph
from tcv_keras.inference.verdicts import REASONS, Threshold
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.models.base import Tensors


def describe(graph: AnswerGraph, threshold: Threshold, max_bytes: int | None) -> dict[str, Any]:
    """The graph's description, in which each field also names its output."""
    description: dict[str, Any] = graph.describe(threshold) | {"max_bytes": max_bytes}
    prefix = "value_" if graph.judge else ""
    description["fields"] = [field | {"output": prefix + field["name"]} for field in description["fields"]]
    return description | ({"things": list(description["things"])} if "things" in description else {})


def tflite_outputs(
    graph: AnswerGraph, threshold: Threshold, description: dict[str, Any], reader: ByteReader, *texts: tf.Tensor
) -> Tensors:
    """The outputs for one text or pair, whose bytes are padded if the `description` has `max_bytes`."""
    max_bytes, fields = description["max_bytes"], {field["name"]: field for field in description["fields"]}
    words = (graph.model.read(portable.unpadded(text) if max_bytes else text, reader) for text in texts)
    tensors = graph(threshold, *words)
    tensors = portable.fixed_outputs(tensors, max_bytes) if max_bytes else tensors
    outputs = {field["output"]: tf.cast(tensors[name], tf.float32) for name, field in fields.items()}
    if not graph.judge:
        return outputs
    outputs["probabilities"] = tensors["probabilities"]
    if "entities" in tensors:
        outputs["things"] = tensors["entities"][0, :, :3]
    if not max_bytes:
        outputs |= {name: names(fields[name], tensors[name]) for name in ("label", "reason")}
        outputs |= {name: tensors[name] for name in ("truncated", "unfamiliar", "answered") if name in tensors}
        return outputs | {"labels": tf.constant(description["labels"])}
    if threshold:
        outputs["probabilities"] = tf.concat([tensors["probabilities"], tf.reshape(tensors["answered"], [1, 1])], 1)
    # In `verdict`, raw markup counts as a text in which there is nothing to read.
    verdict = tensors | {"reason": tf.minimum(tensors["reason"], REASONS.index("empty"))}
    parts = [tf.cast(verdict[name], tf.int32) for name in ("choice", "reason", "truncated", "unfamiliar")]
    return outputs | {"verdict": tf.concat(parts, 0)}
