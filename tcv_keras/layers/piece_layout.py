"""What an encoder's tokeniser makes of texts, and how its pieces line up with the conceptualizer's tokens."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tcv_keras.layers.indexing import Words, size, take
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import Characters, expand, sum_by, where


class Written(NamedTuple):
    """Texts as they were written, and the conceptualizer's tokens in them, each text's END included."""

    characters: Characters
    first: tf.Tensor  # [tokens] This is the index of each token's first character.
    last: tf.Tensor  # [tokens]
    text: tf.Tensor  # [tokens]
    starts: tf.Tensor  # [texts + 1]

    @classmethod
    def of(cls, characters: Characters, spelling: Spelling) -> "Written":
        """Locates the tokens of a `spelling` among the `characters` that it was made from."""
        return cls(characters, *spelling.spans(), *spelling.token_texts())

    def places_in(self, words: Words) -> tf.Tensor:
        """Each token's index in `words`, which also holds the tokens that were cut from the end of a long text."""
        return tf.range(size(self.text)) + tf.gather(words.starts - self.starts, self.text)

    def respelt(self, first: tf.Tensor, targets: tf.Tensor, tables: Mapping[str, keras.Variable]) -> "Written":
        """Writes word number `targets` [tokens] over the characters from `first` to each token's end, unless it is 0.

        The `tables` have the words' `letters` end to end, and their `letter_starts`.
        """
        points, closes = self.characters
        is_respelt, count = tf.minimum(targets, 1), size(points)
        edges = sum_by(first, is_respelt, count + 1) - sum_by(self.last + 1, is_respelt, count + 1)
        target_at = sum_by(first, targets, count)
        first_letter = take(tables["letter_starts"], target_at)
        # The first character becomes the whole word, and the others vanish.
        counts = 1 - tf.cumsum(edges)[:-1] + take(tables["letter_starts"], target_at + 1) - first_letter
        origin, place = expand(counts)
        is_letter = tf.gather(target_at, origin) > 0
        letters = take(tables["letters"], (tf.gather(first_letter, origin) + place) * tf.cast(is_letter, tf.int32))
        characters = Characters(tf.where(is_letter, letters, tf.gather(points, origin)), tf.gather(closes, origin))
        return self.rewritten(characters, counts)

    def rewritten(self, characters: Characters, counts: tf.Tensor) -> "Written":
        """Locates the tokens in rewritten `characters`, given how many new characters each old one became."""
        ends = tf.cumsum(counts)
        first, last = tf.gather(ends - counts, self.first), tf.gather(ends, self.last) - 1
        return self._replace(characters=characters, first=first, last=last)


class Pieces(NamedTuple):
    """The pieces of texts laid end to end. The space that closes a text is one more, whose id means nothing."""

    ids: tf.Tensor
    origin: tf.Tensor  # This is the index of the character at which each piece starts.


class Layout(NamedTuple):
    ids: tf.Tensor  # [batch, pieces]
    present: tf.Tensor  # [batch, pieces]
    first: tf.Tensor  # [batch, 1 + tokens] The pieces of the whole text, and then of each token, start here.
    last: tf.Tensor  # [batch, 1 + tokens] Those ranges of pieces end just before these places.


def lay_out(
    written: Written, pieces: Pieces, opening: Sequence[int], closing: int, most_tokens: int, most_pieces: int
) -> tuple[Layout, tf.Tensor]:
    """Puts each text's pieces between the ids `opening` and `closing`. Also says which texts [batch] were cut."""
    starts = tf.pad(where(tf.gather(written.characters.closes, pieces.origin)) + 1, [[1, 0]])
    starting_at = sum_by(pieces.origin, tf.ones_like(pieces.origin), size(written.characters.points))
    started = tf.cumsum(starting_at)
    tokens = Words(written.first, written.text, written.starts)
    is_real = tf.cast(tf.range(size(written.text)) < tf.gather(written.starts[1:], written.text) - 1, tf.int32)
    first, last = (
        tokens.padded((tf.gather(values, at) - tf.gather(starts, written.text)) * is_real, most_tokens)
        for values, at in ((started - tf.maximum(starting_at, 1), written.first), (started, written.last))
    )

    whole = starts[1:] - starts[:-1] - 1
    counts = tf.where(tokens.lengths > most_tokens, tf.reduce_max(last, 1), whole)
    counts = tf.minimum(counts, most_pieces - len(opening) - 1)[:, None]
    ids, present = _between_marks(pieces.ids, starts, counts, 0, opening, closing)
    first, last = (tf.minimum(tf.maximum(bound, 0), counts) + len(opening) for bound in (first, last))
    ranges = tf.pad(first, [[0, 0], [1, 0]]), tf.concat([counts + len(opening) + 1, last], 1)
    return Layout(ids, present, *ranges), counts[:, 0] < whole


def lay_out_ends(
    characters: Characters, pieces: Pieces, opening: Sequence[int], closing: int, most_pieces: int
) -> tuple[Layout, tf.Tensor]:
    """Like `lay_out`, but a long text loses its middle, and the layout has only the range of the whole text."""
    starts = tf.pad(where(tf.gather(characters.closes, pieces.origin)) + 1, [[1, 0]])
    whole = (starts[1:] - starts[:-1] - 1)[:, None]
    counts = tf.minimum(whole, most_pieces)
    ids, present = _between_marks(pieces.ids, starts, counts, whole - counts, opening, closing)
    # TFLite's converter turns a product with 0 into a constant, which has no row for each text.
    return Layout(ids, present, tf.minimum(counts, 0), counts + len(opening) + 1), (counts < whole)[:, 0]


def with_ends(beginnings: Characters, whole: Characters, skipped: int) -> tuple[Characters, tf.Tensor]:
    """Follows each text's beginning by the end of the `whole` text. Also says which texts lose characters between.

    The beginnings stand for the first `skipped` characters, and an end has at most as many.
    """
    starts, ends = beginnings.starts, whole.starts[1:]
    beyond = tf.maximum(ends - whole.starts[:-1] - 1 - skipped, 0)
    heads = starts[1:] - starts[:-1]
    counts = heads + tf.minimum(beyond, skipped) + tf.minimum(beyond, 1)
    text, place = expand(counts)
    head, left = tf.gather(heads, text), tf.gather(counts, text) - place
    own = tf.gather(beginnings.points, tf.gather(starts, text) + tf.minimum(place, head - 1))
    added = tf.gather(whole.points, tf.maximum(tf.gather(ends, text) - left, 0))
    return Characters(tf.where(place < head, own, added), tf.equal(left, 1)), beyond > skipped


def _between_marks(
    ids: tf.Tensor, starts: tf.Tensor, counts: tf.Tensor, gaps: tf.Tensor | int, opening: Sequence[int], closing: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes `counts` [batch, 1] of each text's pieces, and passes over `gaps` more of them halfway."""
    places = tf.range(-len(opening), tf.reduce_max(counts) + 1)
    marks = tf.gather(tf.constant([*opening, closing]), tf.minimum(places, 0) + len(opening))
    offsets = tf.minimum(tf.maximum(places, 0), counts) + gaps * tf.cast(2 * places >= counts, tf.int32)
    own, present = tf.gather(ids, starts[:-1, None] + offsets), places <= counts
    return tf.where((places >= 0) & (places < counts), own, marks) * tf.cast(present, tf.int32), present
