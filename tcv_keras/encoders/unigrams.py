"""SentencePiece's unigram tokeniser in TFLite's builtin ops, and a reader for its rules of normalisation.

XLM-RoBERTa and most multilingual encoders use this tokeniser.
"""

import base64
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import PAIR, hash_layout, narrowed
from tcv_keras.layers.indexing import distinct_hashes, find, longest_list, pair_keys, size, take
from tcv_keras.layers.matching import landings, over_spans
from tcv_keras.layers.piece_layout import Pieces
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.text.characters import Characters, assigned_characters, character_table, expand, rewrite, where
from tcv_keras.text.emoji import emoji_readings

_SPACE, _LETTER = range(2)
_WORD_START = "\u2581"
_SCORE_UNIT = 2**22  # Whole numbers add up exactly, so equally good cuts tie as they do in the original.
_UNKNOWN_PENALTY = 10
_IMPOSSIBLE = -(2**60)
_MOST_MARKS = 2  # A Vietnamese letter has up to two marks, and a Korean syllable is composed in two steps.
_NODE_VALUE, _NODE_LABEL = 2**31 - 1, 2**31 + 255  # These masks select the fields of a node in `character_map`'s trie.


@keras.saving.register_keras_serializable("tcv_keras")
class UnigramTokenizer(TableLayer):
    """Cuts each word into the pieces whose scores have the highest sum. A run of unknown characters is one piece.

    A piece is found by its hash: the sum of its characters, each times a random factor for its place from the end.
    """

    cuts_at_spaces = False

    def __init__(
        self, tables: Mapping[str, Table], unknown: int, bucket_width: int, pair_width: int, **kwargs: Any
    ) -> None:
        super().__init__(tables, **kwargs)
        self.unknown, self.bucket_width, self.pair_width = unknown, bucket_width, pair_width

    @classmethod
    def of(
        cls, model: Mapping[str, Any], special: Collection[str], normalise: Callable[[str], str]
    ) -> "UnigramTokenizer":
        """Builds the tokeniser from the `model` of a `tokenizer.json`. No text can spell a `special` piece.

        An emoji that has no piece is spelt out.
        """
        rows = [(at, piece, score) for at, (piece, score) in enumerate(model["vocab"]) if piece not in special]
        ids, pieces, scores = zip(*rows, strict=True)
        points = np.zeros((1 + len(pieces), max(map(len, pieces))), np.int64)
        for row, piece in zip(points[1:], pieces, strict=True):
            row[: len(piece)] = list(map(ord, reversed(piece)))
        factors, keys = distinct_hashes(points, 36)
        order, buckets = hash_layout(keys)
        known = set(pieces)
        readings = {each: reading for each, reading in emoji_readings().items() if each not in known}
        results = [readings.get(each, normalise(each)) for each in assigned_characters()]
        # Python counts four control characters as spaces, and Unicode does not.
        is_space = {each: each.isspace() and each not in "\x1c\x1d\x1e\x1f" for each in set("".join(results))}
        classes = {each: _SPACE if space else _LETTER for each, space in is_space.items()}
        whole_scores = np.rint(_SCORE_UNIT * np.array([min(scores) - _UNKNOWN_PENALTY, *scores]))
        tables = character_table(results, classes, _LETTER) | _compositions()
        tables |= {
            "factors": factors,
            "keys": keys[order],
            "buckets": narrowed(buckets),
            # Place 0, which stands for absence, has the unknown piece.
            "ids": narrowed(np.array([model["unk_id"], *ids])[order]),
            "scores": whole_scores[order].astype(np.int32),
        }
        return cls(tables, model["unk_id"], longest_list(buckets), longest_list(tables["pair_buckets"]))

    def split(self, characters: Characters) -> Pieces:
        (points, closes), opens, origin = self._marked_words(characters)
        places = self._pieces_ending_at(points, tf.cumsum(tf.cast(opens, tf.int32)))
        lengths = self._best_lengths(places)
        count = size(points)
        ids = take(self.tables["ids"], tf.gather(tf.reshape(places, [-1]), (lengths - 1) * count + tf.range(count)))
        ends = where(landings(lengths) > 0)
        ids, starts = tf.gather(ids, ends), ends - tf.gather(lengths, ends) + 1
        is_unknown = tf.cast(tf.equal(ids, self.unknown) & ~tf.gather(closes, starts), tf.int32)
        kept = where(is_unknown * tf.pad(is_unknown, [[1, 0]])[:-1] < 1)
        return Pieces(tf.gather(ids, kept), tf.gather(origin, tf.gather(starts, kept)))

    def _marked_words(self, characters: Characters) -> tuple[Characters, tf.Tensor, tf.Tensor]:
        """The normalised words with _WORD_START before each, a mask of their starts, and each character's origin."""
        (points, closes), classes, origin = rewrite(characters, self.tensors())
        for _ in range(_MOST_MARKS):
            pairs = pair_keys(points, tf.pad(points, [[0, 1]])[1:])
            whole = find(pairs, self.tables["pair_keys"], self.tables["pair_buckets"], self.pair_width)
            points = tf.where(whole > 0, take(self.tables["composed"], whole), points)
            kept = where(tf.pad(whole, [[1, 0]])[:-1] < 1)
            points, closes, classes, origin = (tf.gather(part, kept) for part in (points, closes, classes, origin))
        first = classes * (1 - tf.pad(classes, [[1, 0]])[:-1])
        source, place = expand(classes + first + tf.cast(closes, tf.int32))
        is_mark, closes = tf.gather(first, source) > place, tf.gather(closes, source)
        points = tf.where(is_mark, ord(_WORD_START), tf.gather(points, source))
        return Characters(points, closes), is_mark | closes, tf.gather(origin, source)

    def _pieces_ending_at(self, points: tf.Tensor, word: tf.Tensor) -> tf.Tensor:
        """The place in the tables of the piece of each length that ends at each character [lengths, characters]."""
        factors = self.tables["factors"].value
        behind = tf.range(size(points)) - tf.range(factors.shape[0])[:, None]
        clipped = tf.maximum(behind, 0)
        keys = tf.cumsum(tf.cast(tf.gather(points, clipped), tf.int64) * factors[:, None])
        keys *= tf.cast(tf.equal(tf.gather(word, clipped), word) & (behind >= 0), tf.int64)
        found = find(tf.reshape(keys, [-1]), self.tables["keys"], self.tables["buckets"], self.bucket_width)
        return tf.reshape(found, tf.shape(behind))

    def _best_lengths(self, places: tf.Tensor) -> tf.Tensor:
        """The length of the last piece in the best cut up to each character. Of equals, the longest wins."""
        lengths = 1 + tf.range(self.tables["factors"].shape[0])[:, None]
        possible = (places > 0) | tf.equal(lengths, 1)
        scores = tf.where(possible, take(self.tables["scores"], places, tf.int64), tf.constant(_IMPOSSIBLE, tf.int64))
        longest = tf.reduce_max(lengths * tf.cast(possible, tf.int32), 0)
        # Every cut ends at a character that no piece runs past, so the sums can start anew there. All stretches
        # between such characters are solved at once, in as many rounds as the longest has pieces.
        carries = tf.cast(over_spans(tf.ones_like(longest), longest) > 0, tf.int64)
        before = tf.maximum(tf.range(size(longest)) - lengths + 1, 0)

        def totals(best: tf.Tensor) -> tf.Tensor:
            return scores + tf.gather(tf.pad(best * carries, [[1, 0]]), before)

        def improve(best: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            better = tf.reduce_max(totals(best), 0)
            return better, tf.reduce_max(tf.cast(tf.not_equal(better, best), tf.int32))

        shapes = tf.TensorShape([None]), tf.TensorShape([])
        best = tf.while_loop(lambda _, changed: changed > 0, improve, (carries * (_IMPOSSIBLE // 4), 1), shapes)[0]
        return tf.reduce_max(lengths * tf.cast(tf.equal(totals(best), best), tf.int32), 0)


def character_map(precompiled: str) -> Callable[[str], str]:
    """The function that normalises one character, read from SentencePiece's precompiled rules.

    The rules are a double-array trie over UTF-8, followed by the strings that it leads to.
    """
    content = base64.b64decode(precompiled)
    end = 4 + int.from_bytes(content[:4], "little")
    nodes, strings = np.frombuffer(content[4:end], "<u4").tolist(), content[end:]

    def children(place: int) -> int:
        return place ^ (nodes[place] >> 10 << ((nodes[place] & 512) >> 6))

    def normalise(character: str) -> str:
        place = 0
        for byte in character.encode():
            place = children(place) ^ byte
            if not byte or nodes[place] & _NODE_LABEL != byte:
                return character
        if not nodes[place] & 256:
            return character
        start = nodes[children(place)] & _NODE_VALUE
        return strings[start : strings.index(0, start)].decode()

    return normalise


def _compositions() -> dict[str, np.ndarray]:
    """Tables of the pairs of a character and a mark that compose, as when a Mac has saved "é" in two parts."""
    composed = {0: 0}
    for whole in assigned_characters():
        parts = unicodedata.normalize("NFD", whole)
        start = unicodedata.normalize("NFC", parts[:-1])
        if len(start) == 1 and unicodedata.normalize("NFC", start + parts[-1]) == whole:
            composed[ord(start) * PAIR + ord(parts[-1])] = ord(whole)
    keys, values = np.array(list(composed.items())).T
    order, buckets = hash_layout(keys)
    return {"pair_keys": keys[order], "pair_buckets": narrowed(buckets), "composed": narrowed(values[order])}
