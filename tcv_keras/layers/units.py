"""Reads a text as a bag of units, and pools the units' vectors.

A unit is a word, a phrase of two neighbouring words, a concept or a run of characters. The functions at the end give
each unit an integer key, `Units` numbers the keys that a model knows, and `UnitPool` sums their vectors.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import PAIR, hash_layout, renumbering
from tcv_keras.layers.indexing import Words, find, longest_list, pair_keys, select, take
from tcv_keras.layers.matching import Matches, over_spans
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.plan.defaults import OTHER_WORDS
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import sum_by
from tcv_keras.text.tokens import UNKNOWN_ID

# A key's upper half is 0 for a word, the first word's id for a phrase, and this id for a concept.
_CONCEPT = UNKNOWN_ID
# These factors hash a run of up to four characters, and whether it starts or ends a token. Stored runs need them.
_RUN_FACTORS = (0x9E3779B97, 0xC2B2AE3D3, 0x165667B19, 0xD6E8FEB87)
_OPENS, _CLOSES = 0x27D4EB2F1, 0x85EBCA77D


@keras.saving.register_keras_serializable("tcv_keras")
class Units(TableLayer):
    """The units that a model knows. A unit's id is its place in `keys`; 0 is none."""

    def __init__(self, kinds: Sequence[str], keys: Table, buckets: Table, bucket_width: int, **kwargs: Any) -> None:
        super().__init__({"keys": keys, "buckets": buckets}, **kwargs)
        self.kinds, self.bucket_width = tuple(kinds), bucket_width

    @classmethod
    def of(cls, kinds: Sequence[str], keys: np.ndarray) -> tuple["Units", np.ndarray]:
        """Indexes distinct keys, of which the first is 0. Also returns each unit's place in `keys`."""
        order, buckets = hash_layout(keys)
        return cls(kinds, keys[order], buckets, longest_list(buckets)), order

    @property
    def count(self) -> int:
        return self.tables["keys"].shape[0]

    def ids(self, keys: tf.Tensor) -> tf.Tensor:
        return find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width)

    def bag(self, words: Words, concepts: tf.Tensor | None, distinct: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """The text and the id of each known unit, in order of text. The last entry may be unit 0."""
        return self.bag_of_keys(unit_keys(self.kinds, words.ids, concepts), words.text, distinct)

    def bag_of_keys(self, keys: tf.Tensor, text: tf.Tensor, distinct: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """The text and the id of each known unit among keys [n, several], given the text [n] of each row."""
        ids = self.ids(tf.reshape(keys, [-1]))
        places = select(ids > 0)
        text, ids = tf.gather(text, places // (keys.shape[1] or tf.shape(keys)[1])), tf.gather(ids, places)
        if not distinct:
            return text, ids
        pairs = tf.unique(pair_keys(text, ids))[0]
        ids = pairs % PAIR
        return tf.cast(tf.cast(pairs - ids, tf.float32) / PAIR, tf.int32), tf.cast(ids, tf.int32)

    def concept_ids(self) -> np.ndarray:
        """The concept that each unit is, or 0."""
        first, second = np.divmod(self.array("keys"), PAIR)
        return second * (first == _CONCEPT)

    def names(self, words: Sequence[str], concepts: Sequence[str]) -> list[str]:
        """Each unit's name: a word as it is, a phrase with a space, and a concept as `concept:NAME`."""
        return [
            f"concept:{concepts[second]}"
            if first == _CONCEPT
            else f"{words[first]} {words[second]}"
            if first
            else words[second]
            for first, second in zip(*np.divmod(self.array("keys"), PAIR), strict=True)
        ]

    def renumbered(self, words: np.ndarray, concepts: np.ndarray) -> tuple["Units", np.ndarray]:
        """Takes each word's and concept's new id, or 0 if it is gone. Returns the units left and their former ids."""
        first, second = np.divmod(self.array("keys"), PAIR)
        of_concept = first == _CONCEPT
        new_first = np.where(of_concept, _CONCEPT, words[first]).astype(np.int64)
        new_second = np.where(of_concept, concepts[second * of_concept], words[second * ~of_concept])
        kept = np.flatnonzero(((new_second > 0) & ((new_first > 0) | (first == 0))) | (second == 0))
        renumbered, order = Units.of(self.kinds, (new_first * PAIR + new_second)[kept])
        return renumbered, kept[order]


@keras.saving.register_keras_serializable("tcv_keras")
class UnitPool(TableLayer):
    """Maps texts to sum_u weight_u vector_u / norm over their units u [texts, width]. Call it through `pool`.

    Args:
        units: The units that have vectors. A text with none of them gives zeros.
        weights: Each unit's weight [units], which is 0 for unit 0.
        vectors: Each unit's vector [units, width].
        distinct: If true, a repeated unit counts once and the norm is the weights' Euclidean length, as in TF-IDF.
            Otherwise the norm is their sum, which gives a mean.

    >>> from tcv_keras.layers.units import Units, Words
    >>> layer = UnitPool(Units.of(["words"], np.array([0, 50]))[0], np.array([0.0, 1.0]), np.eye(2), distinct=False)
    >>> layer.pool(Words.of(tf.constant([50, 50, 0])), concepts=None).numpy().tolist()
    [[0.0, 1.0]]
    """

    def __init__(self, units: Units, weights: Table, vectors: Table, distinct: bool, **kwargs: Any) -> None:
        super().__init__({"weights": weights, "vectors": vectors}, **kwargs)
        self.units, self.distinct = units, distinct
        self.width = self.tables["vectors"].shape[1]

    def pool(self, words: Words, concepts: tf.Tensor | None) -> tf.Tensor:
        return self.pool_keys(words, unit_keys(self.units.kinds, words.ids, concepts), words.text)

    def pool_keys(self, words: Words, keys: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
        text, ids = self.units.bag_of_keys(keys, text, self.distinct)
        weights = take(self.tables["weights"], ids, tf.float32)
        norms = sum_by(text, weights**2 if self.distinct else weights, words.text_count)
        norms = tf.maximum(tf.sqrt(norms) if self.distinct else norms, 1e-12)
        return words.sum_rows(text, ids, self.tables["vectors"], self.tables["weights"]) / norms[:, None]

    def subset(self, words: np.ndarray, concepts: np.ndarray) -> "UnitPool":
        return self.renumbered(renumbering(words), renumbering(concepts))

    def renumbered(self, words: np.ndarray, concepts: np.ndarray) -> "UnitPool":
        units, former = self.units.renumbered(words, concepts)
        return UnitPool(units, self.array("weights")[former], self.array("vectors")[former], self.distinct)


def unit_keys(kinds: Sequence[str], words: tf.Tensor, concepts: tf.Tensor | None) -> tf.Tensor:
    """Keys [tokens, kinds] of the units that end at each token, or 0. `concepts` are as in `unit_concepts`."""
    known = words * tf.cast(words > UNKNOWN_ID, tf.int32)
    previous = tf.pad(known, [[1, 0]])[:-1]
    keys = []
    if "words" in kinds:
        keys.append(tf.cast(known, tf.int64))
    elif OTHER_WORDS in kinds:
        keys.append(tf.cast(known if concepts is None else tf.where(tf.equal(concepts, 0), known, 0), tf.int64))
    if "phrases" in kinds:
        keys.append(pair_keys(previous, known) * tf.cast(tf.minimum(previous, known) > 0, tf.int64))
    if "concepts" in kinds:
        keys.append(concept_keys(tf.maximum(concepts, 0) if OTHER_WORDS in kinds else concepts))
    return tf.stack(keys, 1)


def concept_keys(concepts: tf.Tensor) -> tf.Tensor:
    return pair_keys(_CONCEPT * tf.minimum(concepts, 1), concepts)


def unit_concepts(kinds: Sequence[str], matches: Matches, senses: tf.Tensor) -> tf.Tensor:
    """Each entity's sense [tokens] at its last word. With OTHER_WORDS among `kinds`, its earlier words have -1."""
    if OTHER_WORDS not in kinds:
        return senses
    return senses - over_spans(tf.minimum(matches.lengths, 1), tf.maximum(matches.lengths, 1))


def character_keys(spelling: Spelling) -> tf.Tensor:
    """Keys [characters, 3] of the runs of two, three and four characters of a token that end at each, or 0."""
    points, place = tf.cast(spelling.points, tf.int64), tf.cast(spelling.place, tf.int64)
    key = points * _RUN_FACTORS[0] + tf.cast(spelling.ends, tf.int64) * _CLOSES
    keys = []
    for back, factor in enumerate(_RUN_FACTORS[1:], start=1):
        key += tf.pad(points, [[back, 0]])[:-back] * factor
        fits = tf.cast((place >= back) & (points > 0), tf.int64)
        keys.append((key + tf.cast(tf.equal(place, back), tf.int64) * _OPENS) * fits)
    return tf.stack(keys, 1)


def is_concept(keys: np.ndarray) -> np.ndarray:
    return keys // PAIR == _CONCEPT


def is_phrase(keys: np.ndarray) -> np.ndarray:
    return keys // PAIR > _CONCEPT
