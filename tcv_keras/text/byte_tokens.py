"""The rule of `tokens`, over code points, in ops that TFLite has builtin.

The table of what becomes of each character is made by running the string ops themselves, so the two agree.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tcv_keras.files.cache import cached_arrays
from tcv_keras.text import tokens
from tcv_keras.text.characters import Characters, assigned_characters, between, character_table, rewrite, sum_by, where
from tcv_keras.version import __version__

# A run of LETTER is a token, and so is a run of KOREAN. ATTACHED is a mark that stays with the SYMBOL before it.
SPACE, LETTER, SYMBOL, DOT, KOREAN, ATTACHED = range(6)
_CLASS_COUNT = 8


class Spelling(NamedTuple):
    """The folded characters of texts laid end to end. Each field has one element for each folded character.

    Separators are character 0. They count towards the token that follows them, so a text's last token, which stands
    for END, has no other characters.
    """

    points: tf.Tensor
    token: tf.Tensor  # Tokens are numbered through the whole batch.
    place: tf.Tensor  # This is the character's index within its token.
    ends: tf.Tensor  # This is true for a token's last character.
    origin: tf.Tensor  # This is the index of the written character that was folded into this one.
    text: tf.Tensor

    @property
    def token_count(self) -> tf.Tensor:
        return self.token[-1] + 1

    def by_token(self, values: tf.Tensor) -> tf.Tensor:
        """Each token's sum [tokens] of values [folded characters]."""
        return sum_by(self.token, values, self.token_count)

    def token_texts(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The text of each token [tokens], and each text's first token [texts + 1], as in `Words`."""
        last = where(self.ends)
        return tf.gather(self.text, last), tf.pad(where(tf.equal(tf.gather(self.points, last), 0)) + 1, [[1, 0]])

    def spans(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each token's first and last character [tokens] among those written. For END, they mean nothing."""
        opens = (self.points > 0) & tf.equal(self.place, 0)
        return self.by_token(self.origin * tf.cast(opens, tf.int32)), tf.gather(self.origin, where(self.ends))


def spell(characters: Characters, rule: int = tokens.RULE) -> Spelling:
    return spell_with_marks(characters, rule)[0]


def spell_with_marks(characters: Characters, rule: int) -> tuple[Spelling, tf.Tensor]:
    """The `Spelling` of the characters, and the marks [tokens] that `tokens.token_marks` would give."""
    folded, classes, origin = rewrite(characters, _character_table(rule), _CLASS_COUNT)
    following, previous = tf.pad(classes, [[0, 1]])[1:], tf.pad(classes, [[1, 0]])[:-1]
    is_dot, is_run = tf.equal(classes, DOT), tf.equal(classes, LETTER) | tf.equal(classes, KOREAN)
    separates = tf.equal(classes, SPACE) | (is_dot & tf.equal(following, LETTER))
    goes_on = (is_run & tf.equal(following, classes)) | (~is_run & ~is_dot & tf.equal(following, ATTACHED))
    ends = (~separates & ~goes_on) | folded.closes
    token = tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
    visible = tf.cast(~separates, tf.int32)
    lengths = sum_by(token, visible, token[-1] + 1)
    place = tf.cumsum(visible, exclusive=True) - tf.gather(tf.cumsum(lengths, exclusive=True), token)
    spelling = Spelling(folded.points * visible, token, place, ends, origin, folded.text)

    capitals = spelling.by_token(tf.cast(between(tf.gather(characters.points, origin), "A", "Z"), tf.int32))
    next_point = tf.pad(folded.points, [[0, 1]])[1:]
    opens_word = is_dot & tf.not_equal(previous, LETTER) & tf.not_equal(previous, DOT)
    opens_word &= between(next_point, "a", "z") | between(next_point, "0", "9")
    in_capitals = tokens.CAPITALS * tf.cast(tf.equal(capitals, lengths) & (lengths > 0), tf.int32)
    return spelling, tf.where(spelling.by_token(tf.cast(opens_word, tf.int32)) > 0, tokens.DOTTED, in_capitals)


@functools.cache
def _character_table(rule: int) -> dict[str, np.ndarray]:
    versions = __version__, tf.__version__  # TensorFlow brings its own version of Unicode.
    return cached_arrays(["tokens", rule, *versions], lambda: _folding_table(rule))


def _folding_table(rule: int) -> dict[str, np.ndarray]:
    with tf.init_scope():
        folded = [text.decode() for text in tokens.fold(tokens.as_strings(list(assigned_characters())), rule).numpy()]
        results = sorted(set("".join(folded)) - set(" ."))
        probes = tokens.separate(tokens.as_strings([f"a{each}{each}a#{each}" for each in results]), rule).numpy()
    # The number of tokens in a probe tells the classes apart.
    by_token_count = {3: LETTER, 6: SYMBOL, 5: KOREAN, 4: ATTACHED}
    classes = {character: by_token_count[len(probe.split())] for character, probe in zip(results, probes, strict=True)}
    return character_table(folded, classes | {" ": SPACE, ".": DOT}, SYMBOL, _CLASS_COUNT)
