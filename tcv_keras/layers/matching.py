"""Backward Maximum Matching (section 4.1.1 of the TCV paper), for all tokens at once."""

from collections.abc import Mapping
from typing import NamedTuple

import keras
import tensorflow as tf

from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS
from tcv_keras.layers.indexing import find, pair_keys, select, size, take
from tcv_keras.text.characters import sum_by
from tcv_keras.text.tokens import END_ID, MARK_OFFSET, UNKNOWN_ID, sentence_ids


class Matches(NamedTuple):
    """The id and the length [tokens] of each entity found, recorded at its last word. Other words have 0."""

    entities: tf.Tensor
    lengths: tf.Tensor

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """Copies values [tokens] from each entity's last word to all its words."""
        values *= tf.minimum(self.lengths, 1)
        return over_spans(values, tf.maximum(self.lengths, 1)) + values

    def sum_within(self, values: tf.Tensor) -> tf.Tensor:
        """Sums values [tokens] over each entity's words, at its last word. Other words get 0."""
        totals = tf.pad(tf.cumsum(values), [[1, 0]])
        return totals[1:] - tf.gather(totals, tf.range(size(values)) + 1 - self.lengths)


def match_lists_first(
    words: tf.Tensor,
    tables: Mapping[str, keras.Variable],
    bucket_width: int,
    longest: int,
    rule: int,
    marks: tf.Tensor | None = None,
) -> Matches:
    """Finds the things of the user's lists, and then the other entities in the words that are left."""
    listed = match_entities(words, tables, bucket_width, longest, rule, marks, only_listed=True)
    left = tf.where(listed.spread(listed.lengths) > 0, UNKNOWN_ID, words)
    others = match_entities(left, tables, bucket_width, min(longest, MAX_ENTITY_WORDS), rule)

    # An ordinary word such as "team" is the listed `Teams` only beside another thing with the same nearest concept.
    possible = take(tables["if_supported"], others.entities)
    places = select(listed.entities + possible > 0)
    text = tf.gather(tf.cumsum(tf.cast(tf.equal(words, END_ID), tf.int32), exclusive=True), places)
    nearest = _nearest_concepts(tf.gather(listed.entities + possible, places), tables)
    kind = tf.unique(pair_keys(text, nearest))[1]
    support = tf.gather(sum_by(kind, tf.gather(listed.lengths, places), size(kind)), kind)
    is_supported = (possible > 0) & (sum_by(places, support, size(words)) > 0)
    # Where a list stands alone, such a word has only the concepts of the listed thing, and is otherwise no entity.
    is_borrowed = tf.equal(_nearest_concepts(others.entities, tables), _nearest_concepts(possible, tables))
    entities = tf.where(is_supported, possible, others.entities * tf.cast(~is_borrowed, tf.int32))
    return Matches(listed.entities + entities, listed.lengths + others.lengths * tf.minimum(entities, 1))


def _nearest_concepts(entities: tf.Tensor, tables: Mapping[str, keras.Variable]) -> tf.Tensor:
    return take(tables["concepts"], take(tables["concept_starts"], entities))


def match_entities(
    words: tf.Tensor,
    tables: Mapping[str, keras.Variable],
    bucket_width: int,
    longest: int = MAX_ENTITY_WORDS,
    rule: int = 1,
    marks: tf.Tensor | None = None,
    only_listed: bool = False,
) -> Matches:
    """Finds the entities of up to `longest` words in word ids [tokens], whose `marks` say how they were written.

    Under tokenising rule 1, no entity crosses a sentence's end. Under rule 2, one may if its name has the full stop.
    """
    count = size(words)
    sentences = sentence_ids(words) if rule == 1 else None

    def child(nodes: tf.Tensor, word: tf.Tensor) -> tf.Tensor:
        places = find(pair_keys(nodes, word), tables["trie_keys"], tables["trie_buckets"], bucket_width)
        return take(tables["trie_children"], places)

    def wanted(entities: tf.Tensor) -> tf.Tensor:
        return entities * tf.minimum(take(tables["listings"], entities), 1) if only_listed else entities

    # Two walks start back from each token: one reads it as it is, and one as the word that it inflects.
    nodes = take(tables["trie_roots"], tf.concat([words, take(tables["lemmas"], words)], 0))
    walks, best = tf.range(2 * count), _entities(nodes, tables)
    if marks is not None:
        places = select(marks > 0)
        marked = child(tf.gather(nodes, places), tf.gather(marks, places) + MARK_OFFSET)
        marked = sum_by(places, _entities(marked, tables), 2 * count)
        best = tf.where(marked > 0, marked, best)
    if only_listed:  # A word that is an entity as it stands is no form of a name: "meeting" is not the listed `Meet`.
        best = wanted(tf.concat([best[:count], tf.where(best[:count] > 0, 0, best[count:])], 0))
    entities = best
    lengths = best_length = tf.minimum(best, 1)
    # Few walks go far. Each step records only what it changes for them, and the changes are summed once.
    changes = []
    for length in range(2, longest + 1):
        alive = select(nodes > 0)
        walks, nodes, best, best_length = (tf.gather(part, alive) for part in (walks, nodes, best, best_length))
        ends = tf.where(walks < count, walks, walks - count)
        first, inside = tf.maximum(ends - length + 1, 0), ends >= length - 1
        if sentences is not None:
            inside &= tf.equal(tf.gather(sentences, first), tf.gather(sentences, ends))
        nodes = child(nodes, tf.gather(words, first)) * tf.cast(inside, tf.int32)
        found = wanted(_entities(nodes, tables))
        is_found = tf.minimum(found, 1)
        changes.append((walks, (found - best) * is_found, (length - best_length) * is_found))
        best, best_length = best + changes[-1][1], best_length + changes[-1][2]
    if changes:
        walks, to_entities, to_lengths = (tf.concat(parts, 0) for parts in zip(*changes, strict=True))
        entities += sum_by(walks, to_entities, 2 * count)
        lengths += sum_by(walks, to_lengths, 2 * count)

    is_inflected = lengths[count:] > lengths[:count]
    entities, lengths = (tf.where(is_inflected, both[count:], both[:count]) for both in (entities, lengths))
    reached = landings(tf.maximum(lengths, 1))
    return Matches(entities * reached, lengths * reached)


def _entities(nodes: tf.Tensor, tables: Mapping[str, keras.Variable]) -> tf.Tensor:
    """The entity that each node of the trie completes, by its name or by another spelling, or 0."""
    limit = tables["entropies"].shape[0]
    entities = nodes * tf.cast(nodes < limit, tf.int32)
    if (spelt := tables.get("spelling_entities")) is None or spelt.shape[0] == 1:
        return entities
    spellings = tf.maximum(nodes - limit, 0)
    return entities + take(spelt, spellings * tf.cast(spellings < spelt.shape[0], tf.int32))


def over_spans(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Adds each token's value to the other tokens of the span of that length which ends in it."""
    ends = select(lengths > 1)
    steps = tf.gather(values, ends)
    places = tf.concat([ends - tf.gather(lengths, ends) + 1, ends], 0)
    return tf.cumsum(sum_by(places, tf.concat([steps, -steps], 0), size(values)))


def landings(steps: tf.Tensor) -> tf.Tensor:
    """Marks with 1 the tokens on which a walk back from the end lands, given each token's step.

    The walk lands on every token that no step passes over. It goes on from all such tokens in parallel, in jumps that
    double, so the rounds grow only with the logarithm of the longest chain of overlaps.
    """
    count = size(steps)
    passed = over_spans(tf.ones_like(steps), steps)
    # The last token, END, is where finished walks rest.
    rest = count - 1
    targets = tf.range(count) - steps
    open_ended = (targets >= 0) & (tf.gather(passed, tf.maximum(targets, 0)) > 0)
    jumps = tf.concat([tf.where(open_ended, targets, rest)[:-1], [rest]], 0)

    def advance(reached: tf.Tensor, jumps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.minimum(reached + sum_by(jumps, reached, size(jumps)), 1), tf.gather(jumps, jumps)

    return tf.while_loop(
        lambda _, jumps: tf.reduce_min(jumps) < rest,
        advance,
        (tf.cast(tf.equal(passed, 0), tf.int32), jumps),
        shape_invariants=(tf.TensorShape([None]),) * 2,
    )[0]
