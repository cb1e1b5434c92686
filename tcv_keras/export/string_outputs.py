"""Spells an answer's fields out inside a graph, for a client that has no description to decode them by.

A name becomes a string, which is empty for none. What a tensor cannot hold becomes a string of JSON.
"""

import json
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tcv_keras.inference.answer_graph import Field
from tcv_keras.layers.indexing import size
from tcv_keras.models.base import Tensors
from tcv_keras.text.characters import Characters

_ASCII_IN_JSON = [json.dumps(chr(point))[1:-1] for point in range(128)]


def string_outputs(description: Mapping[str, Any], tensors: Tensors, texts: tf.Tensor) -> Tensors:
    """The outputs of a SavedModel for the strings `texts`, given those of the `AnswerGraph`."""
    outputs = {name: tensors[name] for name in (description["output"], "answered") if name in tensors}
    for field in description["fields"]:
        values = tensors[field["name"]]
        match field["kind"]:
            case "name":
                values = names(field, values)
            case "shares":
                values = _shares(field, values)
            case "span":
                values = _spans(description, field, values[:, None], texts)
                values = tf.where(tf.equal(values, ""), "null", values)
            case "spans":
                values = "[" + _spans(description, field, values, texts) + "]"
        outputs[field["name"]] = values
    if "labels" in description:
        outputs["classes"] = tf.tile(tf.constant([description["labels"]]), [size(texts), 1])
    return outputs


def parsed_outputs(description: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """Turns one text's `string_outputs` back into the fields of its answer."""

    def value(kind: str, output: Any) -> Any:
        if kind == "name":
            return output.decode() or None
        return json.loads(output) if isinstance(output, bytes) else output.tolist()

    return {field["name"]: value(field["kind"], outputs[field["name"]]) for field in description["fields"]}


def names(field: Field, places: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.constant([name or "" for name in field["names"]]), places)


def _shares(field: Field, shares: tf.Tensor) -> tf.Tensor:
    order = tf.argsort(-shares, stable=True)
    ranked = tf.gather(shares, order, batch_dims=1)
    keys = tf.gather([json.dumps(name, ensure_ascii=False) for name in field["names"]], order)
    items = tf.boolean_mask(keys + ": " + tf.as_string(ranked, precision=6), ranked > 0)
    return "{" + tf.strings.unsorted_segment_join(items, tf.where(ranked > 0)[:, 0], size(shares), ", ") + "}"


def _spans(description: Mapping[str, Any], field: Field, rows: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """Each text's spans [texts, most, columns] as JSON objects, with commas between them."""
    found = tf.where(rows[:, :, 2] > 0)
    text, (starts, ends, entries, *flags) = (
        found[:, 0],
        tf.unstack(tf.gather_nd(rows, found), 3 + len(field["flags"]), 1),
    )
    characters = Characters.of_strings(texts)
    offsets = tf.gather(characters.starts, text)
    places = tf.ragged.range(offsets + starts, offsets + ends, row_splits_dtype=tf.int32)
    points = tf.gather(characters.points, places.values)
    encoded = tf.raw_ops.UnicodeEncode(
        input_values=points, input_splits=tf.range(size(points) + 1), output_encoding="UTF-8"
    )
    letters = tf.where(points < 128, tf.gather(_ASCII_IN_JSON, tf.minimum(points, 127)), encoded)
    spelt = '{"text": "' + tf.strings.unsorted_segment_join(letters, places.value_rowids(), size(text))
    spelt += '", "start": ' + tf.as_string(starts) + ', "end": ' + tf.as_string(ends)
    if "table" in field:
        spelt += ", " + tf.gather([line[1:-1] for line in description[field["table"]].lines], entries)
    for name, marks in zip(field["flags"], flags, strict=True):
        spelt += f', "{name}": ' + tf.as_string(marks > 0)
    return tf.strings.unsorted_segment_join(spelt + "}", text, size(texts), ", ")
