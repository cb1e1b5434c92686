"""Reads texts as `Conceptualizer.read` does, in core ops, so that a server needs neither tensorflow-text nor ICU."""

import functools
import unicodedata

import numpy as np
import tensorflow as tf

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.text.byte_tokens import Spelling, spell_with_marks
from tcv_keras.text.characters import Characters, expand, sum_by, where

_PAST_COMBINING_MARKS = 0x1F000


class StringReader:
    """Finds words by their strings, in the table that training used. Unlike `ByteReader`, it is exact."""

    def __init__(self, conceptualizer: Conceptualizer) -> None:
        def read(texts: tf.Tensor) -> tuple[Words, tf.Tensor]:
            # No token crosses a space, and long texts repeat themselves, so each distinct stretch is spelt once.
            stretches = tf.strings.split(texts, " ").with_row_splits_dtype(tf.int32)
            distinct, which = tf.unique(stretches.values)
            spelling, marks = spell_with_marks(Characters.of_strings(distinct), conceptualizer.rule)
            tokens = _token_strings(spelling)
            # The empty token is END, whose id of 0 is how `Words.of` tells the texts apart.
            ids = conceptualizer.word_table.lookup(tokens) * tf.cast(tf.not_equal(tokens, ""), tf.int32)
            places = _token_places(spelling.token_texts()[1], which, stretches.row_splits)
            words = Words.of(tf.gather(ids, places))._replace(
                raw=texts, characters=Characters.of_strings(texts), marks=tf.gather(marks, places)
            )
            return words, tf.gather(tokens, places)

        # All the signatures share one trace, and so one copy of the tables of characters.
        self._read = tf.function(read, [tf.TensorSpec([None], tf.string)], autograph=False)

    def read(self, texts: tf.Tensor) -> Words:
        """Reads strings [batch], of which there is at least one."""
        return self._read(texts)[0]

    def read_with_tokens(self, texts: tf.Tensor) -> tuple[Words, tf.Tensor]:
        """Also gives the tokens as strings [tokens], with an empty one for END."""
        return self._read(texts)


def _token_places(starts: tf.Tensor, which: tf.Tensor, text_starts: tf.Tensor) -> tf.Tensor:
    """Where the texts' tokens are among those of the distinct stretches. Only a text's last stretch keeps its END."""
    first = tf.gather(starts, which)
    is_last = sum_by(text_starts[1:] - 1, tf.ones_like(text_starts[1:]), tf.size(which))
    stretch, place = expand(tf.gather(starts, which + 1) - first - 1 + is_last)
    return tf.gather(first, stretch) + place


def _token_strings(spelling: Spelling) -> tf.Tensor:
    is_visible = spelling.points > 0
    lengths = spelling.by_token(tf.cast(is_visible, tf.int32))
    return tf.raw_ops.UnicodeEncode(
        input_values=tf.gather(_in_canonical_order(spelling.points), where(is_visible)),
        input_splits=tf.pad(tf.cumsum(tf.cast(lengths, tf.int64)), [[1, 0]]),
        output_encoding="UTF-8",
    )


def _in_canonical_order(points: tf.Tensor) -> tf.Tensor:
    """Sorts each stack of combining marks, as Unicode's normal forms do. Arabic and Thai are often typed otherwise."""
    classes = tf.gather(_combining_classes(), tf.minimum(points, _PAST_COMBINING_MARKS))
    places = where(tf.cast(classes, tf.int32) > 0)
    stacks = tf.cast(places - tf.range(tf.size(places)), tf.int64)  # The marks of one stack share a number.
    order = tf.argsort(stacks * 256 + tf.cast(tf.gather(classes, places), tf.int64), stable=True)
    return tf.tensor_scatter_nd_update(points, places[:, None], tf.gather(points, tf.gather(places, order)))


@functools.cache
def _combining_classes() -> np.ndarray:
    return np.array([unicodedata.combining(chr(point)) for point in range(_PAST_COMBINING_MARKS + 1)], np.uint8)
