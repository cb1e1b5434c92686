"""The rule of `tokens`, over code points, in ops that TFLite has builtin.

The table of what becomes of each character is made by running the string ops themselves, so the two agree.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tcv_keras.text import tokens
from tcv_keras.text.characters import Characters, assigned_characters, character_table, rewrite, where

SPACE, LETTER, SYMBOL, DOT = range(4)


class Spelling(NamedTuple):
    """The folded characters of texts laid end to end. Each field is [folded characters].

    Separators are character 0. They count towards the token that follows them, so a text's last token, which stands
    for END, has no other characters.
    """

    points: tf.Tensor
    token: tf.Tensor  # Counted through the whole batch.
    place: tf.Tensor  # Within the token.
    ends: tf.Tensor  # True for a token's last character.
    origin: tf.Tensor  # Among the characters as they were written.
    text: tf.Tensor

    @property
    def token_count(self) -> tf.Tensor:
        return self.token[-1] + 1

    def by_token(self, values: tf.Tensor) -> tf.Tensor:
        """Each token's sum [tokens] of values [folded characters]."""
        return tf.scatter_nd(self.token[:, None], values, [self.token_count])

    def token_texts(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The text of each token [tokens], and each text's first token [texts + 1], as in `Words`."""
        last = where(self.ends)
        return tf.gather(self.text, last), tf.pad(where(tf.equal(tf.gather(self.points, last), 0)) + 1, [[1, 0]])

    def spans(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each token's first and last character [tokens] among those written. For END, they mean nothing."""
        opens = (self.points > 0) & tf.equal(self.place, 0)
        return self.by_token(self.origin * tf.cast(opens, tf.int32)), tf.gather(self.origin, where(self.ends))


def spell(characters: Characters) -> Spelling:
    folded, classes, origin = rewrite(characters, _character_table())
    following = tf.pad(classes, [[0, 1]])[1:]
    classes = tf.where(tf.equal(classes, DOT), tf.where(tf.equal(following, LETTER), SPACE, SYMBOL), classes)
    letter = tf.equal(classes, LETTER)
    ends = tf.equal(classes, SYMBOL) | (letter & tf.not_equal(following, LETTER)) | folded.closes
    token = tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
    visible = tf.cast(classes > SPACE, tf.int32)
    lengths = tf.scatter_nd(token[:, None], visible, token[-1:] + 1)
    place = tf.cumsum(visible, exclusive=True) - tf.gather(tf.cumsum(lengths, exclusive=True), token)
    return Spelling(folded.points * visible, token, place, ends, origin, folded.text)


def byte_tokens(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For one text as uint8 [bytes]: the `points`, `token` and `place` of its `Spelling`."""
    return spell(Characters.of_bytes(text))[:3]


@functools.cache
def _character_table() -> dict[str, np.ndarray]:
    with tf.init_scope():
        folded = [text.decode() for text in tokens.fold(tokens.as_strings(list(assigned_characters()))).numpy()]
        results = sorted(set("".join(folded)))
        probes = tokens.separate(tokens.as_strings([f"a{character}a" for character in results])).numpy()
    by_token_count = {1: LETTER, 2: SPACE, 3: SYMBOL}
    classes = {character: by_token_count[len(probe.split())] for character, probe in zip(results, probes, strict=True)}
    return character_table(folded, classes | {".": DOT}, SYMBOL)
