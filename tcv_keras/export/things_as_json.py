"""Writes the things that texts name as JSON inside the SavedModel's graph, which can return no nested lists."""

import json

import tensorflow as tf

from tcv_keras.inference.things import find_things
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.indexing import Words, size
from tcv_keras.models.base import TextModel

_ASCII_IN_JSON = [json.dumps(chr(point))[1:-1] for point in range(128)]


def things_as_json(model: TextModel, words: Words) -> tf.Tensor:
    """Each text's `entities` [batch], as `predict` gives them."""
    assert words.characters is not None
    found = find_things(model.conceptualizer, words, model.reading(words).matches)[:-1]
    text, starts, ends, listings = tf.unstack(found, axis=1)
    offsets = tf.gather(words.characters.starts, text)
    places = tf.ragged.range(offsets + starts, offsets + ends, row_splits_dtype=tf.int32)
    points = tf.gather(words.characters.points, places.values)
    encoded = tf.raw_ops.UnicodeEncode(
        input_values=points, input_splits=tf.range(size(points) + 1), output_encoding="UTF-8"
    )
    letters = tf.where(points < 128, tf.gather(_ASCII_IN_JSON, tf.minimum(points, 127)), encoded)
    written = tf.strings.unsorted_segment_join(letters, places.value_rowids(), size(text))
    # A listing's own opening brace is dropped, because the text and its place come first.
    with tf.init_scope():
        rest = [line[1:] for line in unpack_strings(model.conceptualizer.array("listing_text"))]
    place = '", "start": ' + tf.as_string(starts) + ', "end": ' + tf.as_string(ends) + ", "
    things = '{"text": "' + written + place + tf.gather(rest, listings)
    return "[" + tf.strings.unsorted_segment_join(things, text, words.text_count, ", ") + "]"
