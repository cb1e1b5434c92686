"""The entities of texts, as strings."""

import tensorflow as tf

from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.text.tokens import tokenize


def find_entities(conceptualizer: Conceptualizer, words: Words) -> dict[str, tf.Tensor]:
    """For each entity in order: the text it is `in`, its `id`, its `words` as found, and its `sense`."""
    matches = conceptualizer.match(words)
    ends = tf.cast(tf.where(matches.lengths > 0)[:, 0], tf.int32)
    back = tf.range(MAX_ENTITY_WORDS - 1, -1, -1)
    tokens = tf.gather(tokenize(words.raw).values, tf.maximum(ends[:, None] - back, 0))
    spelt = tf.where(back < tf.gather(matches.lengths, ends)[:, None], tokens, "")
    return {
        "in": tf.gather(words.text, ends),
        "id": tf.gather(matches.entities, ends),
        "words": tf.strings.strip(tf.strings.reduce_join(spelt, 1, separator=" ")),
        "sense": tf.gather(conceptualizer.senses(words, matches), ends),
    }
