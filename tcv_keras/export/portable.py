"""The portable form of a TFLite file: zero-padded inputs of a fixed length, numeric outputs, and a description.

LiteRT.js, `CompiledModel` and Swift have no string tensors, and the first needs every shape to be fixed.
"""

import hashlib
import logging
import zlib
from pathlib import Path
from typing import Any

import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.errors import option
from tcv_keras.export.checking import Rows
from tcv_keras.export.edge import encode, read_description
from tcv_keras.models.base import Tensors

_LOG = logging.getLogger(__name__)


def unpadded(text: tf.Tensor) -> tf.Tensor:
    """Bytes [max_bytes] without their padding. An empty text keeps one zero, which is no token."""
    places = tf.range(1, text.shape[0] + 1) * tf.minimum(tf.cast(text, tf.int32), 1)
    return text[: tf.maximum(tf.reduce_max(places), 1)]


def fixed_outputs(outputs: Tensors, max_bytes: int) -> Tensors:
    """Gives each output a fixed shape. A table of spans gets as many rows as a text can have spans."""
    most = max_bytes // 2 + 1  # A name and the space after it take at least two bytes.

    def fixed(values: tf.Tensor) -> tf.Tensor:
        if values.shape.rank < 3:
            return tf.reshape(values, [1, *values.shape[1:]])
        return tf.reshape(tf.pad(values, [[0, 0], [0, most], [0, 0]])[:, :most], [1, most, values.shape[2]])

    return {name: fixed(values) for name, values in outputs.items()}


def describe_file(path: Path) -> dict[str, Any]:
    """The description for the JSON file, which also says which TFLite file it belongs to."""
    content = path.read_bytes()
    checksums = {"sha256": hashlib.sha256(content).hexdigest(), "adler32": zlib.adler32(content)}
    return read_description(content) | {"size": len(content)} | checksums


def description_path(path: Path) -> Path:
    # The suffix is added to the whole name, because tickets.json beside tickets.tflite may well be the training data.
    return path.with_name(f"{path.name}.json")


def cut_rows(rows: Rows, max_bytes: int) -> Rows:
    """Cuts the texts to `max_bytes`, as a client would."""
    return [tuple(encode(text, max_bytes).data.decode() for text in row) for row in rows]


def report_limit(dev: Examples, max_bytes: int) -> dict[str, int]:
    cut = sum(encode(text, max_bytes).is_cut for column in dev.text_columns for text in column)
    if cut:
        message = "%d development texts are over %d bytes and would be cut. Raise %s."
        _LOG.warning(message, cut, max_bytes, option("max_bytes"))
    return {"max_bytes": max_bytes, "truncated_texts": cut}
