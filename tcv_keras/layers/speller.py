"""Mends a word that the model does not know, if one slip of the keys parts it from a training word."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.arrays import hash_layout, narrowed, renumbering
from tcv_keras.layers.indexing import Words, find, longest_list, scatter_add, size, take
from tcv_keras.layers.piece_layout import Written
from tcv_keras.layers.tables import Table, TableLayer
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import Characters, expand
from tcv_keras.text.sentences import UNKNOWN_ID

_SHORTEST, _LONGEST = 4, 24  # Of the words that others are mended to.
_SHORTEST_MISTYPED = 5  # Below this, another or an extra letter is as likely to be another word.
_MOST_WORDS, _COMMON_WORDS = 5000, 300
_FACTORS = np.random.default_rng(0).integers(2**35, 2**36, _LONGEST + 2)


@keras.saving.register_keras_serializable("tcv_keras")
class Speller(TableLayer):
    """Two words are a slip apart if they are the same once each has lost at most one letter.

    That covers a missing, an extra and a wrong letter, and two letters swapped. `keys` has the hashes of the training
    words and of each with a letter removed. A missing letter is tried first, and the commonest word wins.
    It also has the ids of the rare words that are read as slips, which are smaller than any hash.
    """

    def __init__(self, tables: Mapping[str, Table], bucket_width: int, **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)
        self.bucket_width = bucket_width

    @classmethod
    def of(cls, vocabulary: Sequence[str], commonest_first: Sequence[int], rare: Iterable[int] = ()) -> "Speller":
        """Mends to the first few thousand of the ids `commonest_first` that are words of letters.

        A `rare` word, such as "wold", is mended although it is in the vocabulary, if it is a very common one that lacks
        an inner letter. At either end a letter often makes another word, as in "asymptomatic".
        """
        ids = [
            at for at in commonest_first if vocabulary[at].isalpha() and _SHORTEST <= len(vocabulary[at]) <= _LONGEST
        ]
        words = ["", *(vocabulary[at] for at in ids[:_MOST_WORDS])]
        forms: dict[str, int] = {}
        for target, word in enumerate(words):
            for form in (word, *(word[:at] + word[at + 1 :] for at in range(len(word)))):
                forms.setdefault(form, target)
        targets = {
            int(np.dot(np.fromiter(map(ord, form), np.int64), _FACTORS[: len(form)])): target
            for form, target in forms.items()
        }
        common = words[: 1 + _COMMON_WORDS]
        inner = {word[:at] + word[at + 1 :] for word in common for at in range(1, len(word) - 1)}
        targets |= {at: forms[vocabulary[at]] for at in rare if vocabulary[at] in inner}
        tables = {
            "factors": _FACTORS,
            "ids": np.array([0, *ids[:_MOST_WORDS]], np.int32),
            "letters": narrowed(np.array([0, *map(ord, "".join(words))])),
            "letter_starts": np.cumsum([1, *map(len, words)], dtype=np.int32),
        }
        return cls._indexing(np.array(list(targets)), np.array(list(targets.values())), tables)

    @classmethod
    def _indexing(cls, keys: np.ndarray, targets: np.ndarray, tables: Mapping[str, Table]) -> "Speller":
        order, buckets = hash_layout(keys)
        index = {"keys": keys[order], "buckets": narrowed(buckets), "targets": narrowed(targets[order])}
        return cls({**tables, **index}, longest_list(buckets))

    def _look_up(self, keys: tf.Tensor) -> tf.Tensor:
        return take(self.tables["targets"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width))

    def mend(self, words: Words, spelling: Spelling, written: Written) -> tuple[Words, Written]:
        place_in_words = written.places_in(words)
        typed = tf.gather(words.ids, place_in_words)
        targets = tf.where(
            tf.equal(typed, UNKNOWN_ID), self._targets(spelling), self._look_up(tf.cast(typed, tf.int64))
        )
        # One character can stand for several tokens, which then cannot be respelt one by one.
        targets *= tf.cast(written.last > written.first, tf.int32)
        ids = scatter_add(place_in_words, take(self.tables["ids"], targets), size(words.ids))
        return words._replace(ids=tf.where(ids > 0, ids, words.ids)), self._respelt(written, targets)

    def _targets(self, spelling: Spelling) -> tf.Tensor:
        """For each token, the number of the word that it is a slip away from, or 0."""
        points, token, place = tf.cast(spelling.points, tf.int64), spelling.token, spelling.place
        lengths = spelling.by_token(tf.minimum(spelling.points, 1))
        # Each letter's term of the hash, and its term once a letter before it is gone.
        own, moved = (
            points * take(self.tables["factors"], tf.minimum(tf.maximum(at, 0), _LONGEST + 1), tf.int64)
            for at in (place, place - 1)
        )
        # Running sums over the batch may wrap around, which leaves their differences right.
        shift = tf.cumsum(own - moved) - tf.gather(tf.cumsum(spelling.by_token(own - moved), exclusive=True), token)
        shortened = tf.gather(spelling.by_token(moved), token) + shift - own

        found = self._look_up(shortened) * tf.minimum(spelling.points, 1)
        ranks = tf.math.unsorted_segment_min(tf.where(found > 0, found, _MOST_WORDS + 1), token, size(lengths))
        mistyped = tf.reshape(ranks, [-1]) % (_MOST_WORDS + 1) * tf.cast(lengths >= _SHORTEST_MISTYPED, tf.int32)
        incomplete = self._look_up(spelling.by_token(own))
        # A code or a number that is one digit off is another code.
        digits = spelling.by_token(tf.cast((spelling.points >= ord("0")) & (spelling.points <= ord("9")), tf.int32))
        return tf.where(incomplete > 0, incomplete, mistyped) * tf.cast(
            digits + lengths // (_LONGEST + 2) < 1, tf.int32
        )

    def _respelt(self, written: Written, targets: tf.Tensor) -> Written:
        points, closes = written.characters
        is_mended, count = tf.minimum(targets, 1), size(points)
        edges = scatter_add(written.first, is_mended, count + 1) - scatter_add(written.last + 1, is_mended, count + 1)
        target_at = scatter_add(written.first, targets, count)
        first_letter = take(self.tables["letter_starts"], target_at)
        # A mended token's first character becomes the whole word, and its others vanish.
        counts = 1 - tf.cumsum(edges)[:-1] + take(self.tables["letter_starts"], target_at + 1) - first_letter
        origin, place = expand(counts)
        is_letter = tf.gather(target_at, origin) > 0
        letters = take(self.tables["letters"], (tf.gather(first_letter, origin) + place) * tf.cast(is_letter, tf.int32))
        characters = Characters(tf.where(is_letter, letters, tf.gather(points, origin)), tf.gather(closes, origin))
        return written.rewritten(characters, counts)

    def subset(self, words: np.ndarray) -> "Speller":
        """For a vocabulary of only the marked words."""
        tables = {name: self.array(name) for name in self.tables}
        new_ids, keys = renumbering(words), tables["keys"]
        is_id = (keys > 0) & (keys < len(words))
        keys = np.where(is_id, new_ids[keys * is_id], keys)
        kept = ~is_id | (keys > 0)
        return self._indexing(keys[kept], tables["targets"][kept], tables | {"ids": new_ids[tables["ids"]]})

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "tables": self.table_specs(), "bucket_width": self.bucket_width}
