"""Corrects an unknown word that is one typing slip away from a word that a model knows."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import hash_layout, narrowed, renumbering
from tcv_keras.layers.indexing import Words, find, longest_list, size, take
from tcv_keras.layers.piece_layout import Written
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.text import people, word_lists
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import sum_by
from tcv_keras.text.tokens import TERMINATORS, UNKNOWN_ID

_SHORTEST, _LONGEST = 4, 24  # Only words of these lengths are offered as corrections.
_SHORTEST_MISTYPED = 5  # A shorter word with a wrong or an extra letter is as likely to be a different word.
_MOST_WORDS, _MOST_LISTED, _MOST_MISSPELT_WORDS = 12_000, 5000, 20_000
_NO_TARGET = 2**15 - 1
_FACTORS = np.random.default_rng(0).integers(2**35, 2**36, _LONGEST + 2)
_CUE_HASHES = 2**29 - 3
# A correction is an ordinary word, a dictionary word of a listed name, or a word that only the list has.
_ORDINARY, _LISTED, _INVENTED = range(3)


@keras.saving.register_keras_serializable("tcv_keras")
class Speller(TableLayer):
    """Two words are a slip apart if they are the same once each has lost at most one letter.

    That covers a missing, an extra and a wrong letter, and two letters swapped. `keys` has the hashes of the
    corrections and of each with a letter removed. A missing letter is tried first, and the commonest word wins.

    An English word or a common personal name is never corrected. Neither a word that stands where a person's name does,
    nor a common word that lacks a letter, is corrected to an invented name. Those words and places have keys too, whose
    `targets` are negative.
    """

    def __init__(self, tables: Mapping[str, Table], bucket_width: int, **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)
        self.bucket_width = bucket_width

    @classmethod
    def of(cls, vocabulary: Sequence[str], commonest_first: Sequence[int], listed: Sequence[int] = ()) -> "Speller":
        """Builds a speller that corrects to these words. The `listed` ones are those of the user's names."""
        kinds = {at: _LISTED if vocabulary[at] in word_lists.english_words() else _INVENTED for at in listed if at}
        invented = [at for at, kind in kinds.items() if kind == _INVENTED]
        groups = (invented, _MOST_LISTED), (commonest_first, _MOST_WORDS), (listed, _MOST_LISTED)
        ids = [0, *dict.fromkeys(at for group in groups for at in _correctable(vocabulary, *group))]
        words = ["", *(vocabulary[at] for at in ids[1:])]
        forms = _form_keys(words)
        keys, first = np.unique(forms, return_index=True)
        owners = first // forms.shape[1]
        targets = dict(zip(keys.tolist(), owners.tolist(), strict=True))

        real = _form_keys([*word_lists.english_words(), *word_lists.personal_names()])
        at_risk = np.unique(real[_corrections(real, keys, owners) > 0, 0]).tolist()
        targets |= {key: -targets.get(key, _NO_TARGET) for key in at_risk}
        if invented:
            # "plumer" is more likely "plumber" without a letter than the printer Plumet with a wrong one.
            common = itertools.islice(word_lists.english_words(), _MOST_MISSPELT_WORDS)
            slips = _form_keys([word[:at] + word[at + 1 :] for word in common for at in range(1, len(word))])
            is_invented = np.array([kinds.get(at) == _INVENTED for at in ids])
            mistaken = slips[is_invented[_corrections(slips, keys, owners)], 0].tolist()
            targets = dict.fromkeys(mistaken, -_NO_TARGET) | targets
        tables: dict[str, np.ndarray] = {}
        if kinds:
            targets |= dict.fromkeys(_person_cues({vocabulary[at] for at in listed}), -_NO_TARGET)
            tables["kinds"] = np.array([kinds.get(at, _ORDINARY) for at in ids], np.uint8)
        keys = np.array(list(targets))
        order, buckets = hash_layout(keys)
        tables |= {
            "factors": _FACTORS,
            "keys": keys[order],
            "buckets": narrowed(buckets),
            "targets": narrowed(np.array(list(targets.values()))[order]),
            "ids": np.array(ids, np.int32),
            "letters": narrowed(np.array([0, *map(ord, "".join(words))])),
            "letter_starts": np.cumsum([1, *map(len, words)], dtype=np.int32),
        }
        return cls(tables, longest_list(buckets))

    @property
    def guesses_names(self) -> bool:
        """Whether it tells the words of listed names from others. One without a list, or of format 3, does not."""
        return "kinds" in self.tables

    def mend(self, words: Words, spelling: Spelling, written: Written) -> tuple[Words, Written, tf.Tensor]:
        """Gives the words and the text with real words mended, and the ids [tokens] with invented names mended too.

        A network would take an invented name for proof of its class, so it reads such a slip as it was typed.
        """
        place_in_words = written.places_in(words)
        # One character can stand for several tokens, which then cannot be respelt one by one.
        is_unknown = tf.equal(tf.gather(words.ids, place_in_words), UNKNOWN_ID) & (written.last > written.first)
        targets, hashes = self._targets(spelling)
        targets = real = targets * tf.cast(is_unknown, tf.int32)
        if self.guesses_names:
            kinds = take(self.tables["kinds"], targets)
            targets *= tf.cast((kinds < _LISTED) | ~self._is_person(hashes), tf.int32)
            real = targets * tf.cast(kinds < _INVENTED, tf.int32)

        def mended(chosen: tf.Tensor) -> tf.Tensor:
            ids = sum_by(place_in_words, take(self.tables["ids"], chosen), size(words.ids))
            return tf.where(ids > 0, ids, words.ids)

        return words._replace(ids=mended(real)), written.respelt(written.first, real, self.tables), mended(targets)

    def _look_up(self, keys: tf.Tensor) -> tf.Tensor:
        return take(self.tables["targets"], find(keys, self.tables["keys"], self.tables["buckets"], self.bucket_width))

    def _targets(self, spelling: Spelling) -> tuple[tf.Tensor, tf.Tensor]:
        """For each token, the number of the word that it is a slip away from or 0, and its own hash."""
        points, token, place = tf.cast(spelling.points, tf.int64), spelling.token, spelling.place
        lengths = spelling.by_token(tf.minimum(spelling.points, 1))
        # Each letter has one term of the hash in its own place, and another if an earlier letter is removed.
        own, moved = (
            points * take(self.tables["factors"], tf.minimum(tf.maximum(at, 0), _LONGEST + 1), tf.int64)
            for at in (place, place - 1)
        )
        # Running sums over the batch may wrap around, which leaves their differences right.
        shift = tf.cumsum(own - moved) - tf.gather(tf.cumsum(spelling.by_token(own - moved), exclusive=True), token)
        shortened = tf.gather(spelling.by_token(moved), token) + shift - own

        found = tf.abs(self._look_up(shortened)) * tf.minimum(spelling.points, 1)
        ranks = tf.math.unsorted_segment_min(tf.where(found > 0, found, _NO_TARGET), token, size(lengths))
        mistyped = tf.reshape(ranks, [-1]) % _NO_TARGET * tf.cast(lengths >= _SHORTEST_MISTYPED, tf.int32)
        hashes = spelling.by_token(own)
        incomplete = self._look_up(hashes)
        # A code or a number that is one digit off is another code.
        digits = spelling.by_token(tf.cast((spelling.points >= ord("0")) & (spelling.points <= ord("9")), tf.int32))
        is_mendable = (digits + lengths // (_LONGEST + 2) < 1) & (incomplete >= 0)
        return tf.where(incomplete > 0, incomplete, mistyped) * tf.cast(is_mendable, tf.int32), hashes

    def _is_person(self, hashes: tf.Tensor) -> tf.Tensor:
        """Whether the neighbours of each token [tokens] are among the `_person_cues`."""
        padded = tf.pad(hashes % _CUE_HASHES, [[2, 1]])
        second_last, last, following = padded[:-3], padded[1:-2], padded[3:]
        keys = tf.concat(_cue_keys(second_last, last, following), 0)
        return tf.reduce_min(tf.reshape(self._look_up(keys), [4, -1]), 0) < 0

    def real_word_ids(self) -> np.ndarray:
        """The ids of the corrections that are no invented names, in order."""
        return self.array("ids")[self.array("kinds") < _INVENTED] if self.guesses_names else self.array("ids")

    def would_mend(self, vocabulary: Sequence[str], among: np.ndarray) -> np.ndarray:
        """Marks the words that, if a model forgot them, could be corrected to one of the words marked in `among`."""
        order = np.argsort(self.array("keys"))
        targets = _corrections(_form_keys(vocabulary), self.array("keys")[order], self.array("targets")[order])
        return among[self.array("ids")][targets] & (targets > 0)

    def subset(self, words: np.ndarray) -> "Speller":
        """A copy for a vocabulary that keeps only the marked words."""
        return Speller(self.arrays() | {"ids": renumbering(words)[self.array("ids")]}, self.bucket_width)


def _correctable(vocabulary: Sequence[str], ids: Iterable[int], most: int) -> list[int]:
    fitting = (
        at for at in dict.fromkeys(ids) if vocabulary[at].isalpha() and _SHORTEST <= len(vocabulary[at]) <= _LONGEST
    )
    return list(itertools.islice(fitting, most))


def _form_keys(words: Sequence[str]) -> np.ndarray:
    """The hash of each word, and then those that it has without each letter, padded with 0 [words, 1 + letters]."""
    fitting = np.array([word if len(word) <= _LONGEST + 1 else "" for word in words], f"U{_LONGEST + 1}")
    points = fitting.view(np.uint32).reshape(len(words), -1)
    own, moved = points * _FACTORS[:-1], points * np.roll(_FACTORS, 1)[:-1]
    shortened = np.cumsum(own - moved, axis=1) - own + moved.sum(axis=1, keepdims=True)
    return np.column_stack([own.sum(axis=1), shortened * (points > 0)])


def _corrections(forms: np.ndarray, keys: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The twin in NumPy of `Speller._targets`, for words with these `_form_keys`. The `keys` must be in order."""
    found, is_real = np.zeros(forms.shape, np.int32), forms > 0
    places = np.searchsorted(keys, forms[is_real]).clip(max=len(keys) - 1)
    found[is_real] = targets[places] * (keys[places] == forms[is_real])
    mistyped = np.where(found[:, 1:], abs(found[:, 1:]), _NO_TARGET).min(axis=1) % _NO_TARGET
    return np.where(found[:, 0], found[:, 0].clip(0), mistyped * is_real[:, _SHORTEST_MISTYPED])


def _hash(token: str) -> int:
    return int(np.dot(np.fromiter(map(ord, token), np.int64), _FACTORS[: len(token)]))


def _cue_keys(second_last: Any, last: Any, following: Any) -> list[Any]:
    """The keys of a token's last neighbour, its last two, its following one, and the two around it."""
    pairs = last, second_last * _CUE_HASHES + last, following, last * _CUE_HASHES + following
    return [4 * pair + kind for kind, pair in enumerate(pairs)]


def _person_cues(listed: Collection[str]) -> list[int]:
    """The keys of the places of a person's name: after "Mr", before "said", beside another name, or set apart."""

    def keys(*tokens: str) -> list[int]:
        return _cue_keys(*(_hash(token) % _CUE_HASHES for token in tokens))

    first_names, last_names = (sorted(names - word_lists.everyday_words()) for names in word_lists.american_names())
    before = (cue.split() for cue in (*people.BEFORE_A_NAME, *first_names) if cue not in listed)
    after = (cue for cue in (*people.AFTER_A_NAME, *last_names) if cue not in listed)
    edges = ("", ",", *TERMINATORS)
    return [
        *(keys(*["", *cue][-2:], "")[len(cue) - 1] for cue in before),
        *(keys("", "", cue)[2] for cue in after),
        *(keys("", last, following)[3] for last in edges for following in edges),
    ]
