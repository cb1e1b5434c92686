"""Backward Maximum Matching (section 4.1.1 of the TCV paper), for all tokens at once."""

from collections.abc import Mapping
from typing import NamedTuple

import keras
import tensorflow as tf

from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS
from tcv_keras.layers.indexing import find, pair_keys, scatter_add, select, size, take
from tcv_keras.text.sentences import sentence_ids


class Matches(NamedTuple):
    """The entities found, each recorded at its last word. Both are [tokens], and 0 elsewhere."""

    entities: tf.Tensor
    lengths: tf.Tensor

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """Copies values [tokens] from each entity's last word to all its words."""
        return tf.add_n(
            [_ahead(values * tf.cast(self.lengths > offset, tf.int32), offset) for offset in range(MAX_ENTITY_WORDS)]
        )


def match_entities(words: tf.Tensor, tables: Mapping[str, keras.Variable], bucket_width: int) -> Matches:
    """Finds the entities in word ids [tokens]. None crosses a sentence's end."""
    sentences = sentence_ids(words)
    exact = _longest(words, words, sentences, tables, bucket_width)
    inflected = _longest(take(tables["lemmas"], words), words, sentences, tables, bucket_width)
    longer = inflected.lengths > exact.lengths
    entities, lengths = (tf.where(longer, *choices) for choices in zip(inflected, exact, strict=True))
    reached = _reached(tf.maximum(lengths, 1))
    return Matches(entities * reached, lengths * reached)


def _longest(
    last_words: tf.Tensor,
    words: tf.Tensor,
    sentences: tf.Tensor,
    tables: Mapping[str, keras.Variable],
    bucket_width: int,
) -> Matches:
    """The longest entity that ends at each token, reading that token as in `last_words`."""
    count, entity_limit = size(words), tables["entropies"].shape[0]
    ends, nodes = tf.range(count), take(tables["trie_roots"], last_words)
    entities = nodes * tf.cast(nodes < entity_limit, tf.int32)
    lengths = tf.minimum(entities, 1)
    for length in range(2, MAX_ENTITY_WORDS + 1):
        alive = select(nodes > 0)
        ends, nodes = tf.gather(ends, alive), tf.gather(nodes, alive)
        first = tf.maximum(ends - length + 1, 0)
        inside = (ends >= length - 1) & tf.equal(tf.gather(sentences, first), tf.gather(sentences, ends))
        places = find(
            pair_keys(nodes, tf.gather(words, first)),
            tables["trie_keys"],
            tables["trie_buckets"],
            bucket_width,
        )
        nodes = take(tables["trie_children"], places) * tf.cast(inside, tf.int32)
        found = scatter_add(ends, nodes * tf.cast(nodes < entity_limit, tf.int32), count)
        entities, lengths = tf.where(found > 0, found, entities), tf.where(found > 0, length, lengths)
    return Matches(entities, lengths)


def _reached(steps: tf.Tensor) -> tf.Tensor:
    """Marks with 1 the tokens on which a walk back from the end lands, given each token's step.

    A token that no candidate steps over is always landed on. From those the walk goes on in parallel, in
    jumps that double, so the rounds grow only with the logarithm of the longest chain of overlaps.
    """
    count = size(steps)
    passed = tf.add_n([_ahead(tf.cast(steps > offset, tf.int32), offset) for offset in range(1, MAX_ENTITY_WORDS)])
    # The last token, END, is where finished walks rest.
    rest = count - 1
    targets = tf.range(count) - steps
    open_ended = (targets >= 0) & (tf.gather(passed, tf.maximum(targets, 0)) > 0)
    jumps = tf.concat([tf.where(open_ended, targets, rest)[:-1], [rest]], 0)

    def advance(reached: tf.Tensor, jumps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.minimum(reached + scatter_add(jumps, reached, size(jumps)), 1), tf.gather(jumps, jumps)

    return tf.while_loop(
        lambda _, jumps: tf.reduce_min(jumps) < rest,
        advance,
        (tf.cast(tf.equal(passed, 0), tf.int32), jumps),
        shape_invariants=(tf.TensorShape([None]),) * 2,
    )[0]


def _ahead(values: tf.Tensor, offset: int) -> tf.Tensor:
    return tf.pad(values, [[0, offset]])[offset:]
