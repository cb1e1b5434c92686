"""Sentence splitting, on word ids."""

import string
from collections.abc import Sequence

import tensorflow as tf

from tcv_keras.text.tokens import CAPITALS, DOTTED, END

UNKNOWN = "<unknown>"
TERMINATORS = (".", "!", "?")
ABBREVIATIONS = (
    *string.ascii_lowercase,
    *["mr", "mrs", "ms", "dr", "prof", "st", "mt", "ft", "jr", "sr", "vs", "inc", "co", "corp", "ltd"],
)

# Every vocabulary starts with these, so that an id alone says what a word does to a sentence.
# Stored knowledge bases and runs rely on the order.
RESERVED_WORDS = (END, UNKNOWN, *TERMINATORS, *ABBREVIATIONS)
END_ID, UNKNOWN_ID, _FULL_STOP_ID = 0, 1, 2
_FIRST_ABBREVIATION_ID = _FULL_STOP_ID + len(TERMINATORS)

# From rule 2 these follow. An entity that starts with one is a single word that must be written so: "IT", ".NET".
MARK_WORDS = {CAPITALS: "<capitals>", DOTTED: "<dot>"}
MARK_OFFSET = len(RESERVED_WORDS) - 1  # From a mark to the id of its word.


def rule_of(vocabulary: Sequence[str]) -> int:
    """The tokenising rule that spelt a knowledge base's vocabulary."""
    return 2 if MARK_WORDS[CAPITALS] in vocabulary[len(RESERVED_WORDS) : len(RESERVED_WORDS) + 1] else 1


def sentence_ids(words: tf.Tensor) -> tf.Tensor:
    """Numbers the sentences of word ids [tokens]. A full stop after an initial or a title ends none."""
    previous = tf.pad(words, [[1, 0]])[:-1]
    abbreviated = (previous >= _FIRST_ABBREVIATION_ID) & (previous < len(RESERVED_WORDS))
    terminator = (words >= _FULL_STOP_ID) & (words < _FIRST_ABBREVIATION_ID)
    ends = tf.equal(words, END_ID) | (terminator & ~(abbreviated & tf.equal(words, _FULL_STOP_ID)))
    return tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
