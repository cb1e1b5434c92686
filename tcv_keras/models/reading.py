"""All that a model reads off its texts before any weights come in, and the linear models over it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.ancestors import SourceScores
from tcv_keras.layers.conceptualizer import SPELT_CHARACTERS, Conceptualizer
from tcv_keras.layers.indexing import Words, take
from tcv_keras.layers.matching import Matches
from tcv_keras.layers.piece_layout import Layout, Written, with_ends
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.stand_ins import StandIns
from tcv_keras.layers.units import UnitPool, character_keys
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import Characters

Result = TypeVar("Result")


class Reading:
    """Each part is worked out when it is first asked for. A `speller` mends `words` and `written`.

    `stand_ins` change only `written`, which is what an encoder reads.
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        words: Words,
        speller: Speller | None = None,
        stand_ins: StandIns | None = None,
    ) -> None:
        self._conceptualizer, self.words, self._typed_ids = conceptualizer, words, words.ids
        self._results: dict[tuple[Callable[..., Any], Any], Any] = {}
        self._mended_ids, self.guesses_names = words.ids, speller is not None and speller.guesses_names
        if speller is not None:
            self.words, self.written, self._mended_ids = speller.mend(words, self.spelling, self.written)
        if stand_ins is not None:
            self.written = stand_ins.rewrite(self.words, self.sure_matches, self.written)

    def once(self, method: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a method once for each value of its last argument, so that the outputs of a graph share its work."""
        if (key := (method, arguments[-1])) not in self._results:
            self._results[key] = method(*arguments)
        return self._results[key]

    @functools.cached_property
    def _spelt(self) -> tuple[Characters, Spelling]:
        return self._conceptualizer.spell(self.words)

    @property
    def spelling(self) -> Spelling:
        """The characters of the tokens as they were typed, before any slip is mended."""
        return self._spelt[1]

    @functools.cached_property
    def written(self) -> Written:
        return Written.of(*self._spelt)

    @functools.cached_property
    def matches(self) -> Matches:
        return self._conceptualizer.match(self.words._replace(ids=self._mended_ids))

    @functools.cached_property
    def guessed(self) -> tf.Tensor:
        """True [tokens] at the last word of each entity that was found only after a slip was mended."""
        return self.matches.sum_within(tf.cast(tf.not_equal(self._mended_ids, self._typed_ids), tf.int32)) > 0

    @functools.cached_property
    def sure_matches(self) -> Matches:
        """The `matches` without the guessed names of the user's lists."""
        if not self.guesses_names:
            return self.matches
        is_listed = take(self._conceptualizer.tables["listings"], self.matches.entities) > 0
        return Matches(*(part * tf.cast(~(self.guessed & is_listed), tf.int32) for part in self.matches))

    def ancestor_scores(self, ancestors: Sequence[SourceScores], matches: Matches) -> tf.Tensor:
        return tf.add_n([each.scores(self._conceptualizer, self.words, matches) for each in ancestors])

    def token_features(self, max_length: int) -> dict[str, tf.Tensor]:
        """The `words` and `entities` of each text's first tokens, each [batch, length]."""
        by_token = {"words": self.words.ids, "entities": self.sure_matches.spread(self.sure_matches.entities)}
        return {name: self.words.padded(values, max_length) for name, values in by_token.items()}

    def informed(self) -> tf.Tensor:
        return self._conceptualizer.informed(self.words, self.matches)

    def states(self, encoder: Encoder) -> tf.Tensor:
        """Gives the encoder's states [batch, 1 + tokens, width], computing them unless they came with the words."""
        return self.once(self._states, encoder) if self.words.states is None else self.words.states

    def _states(self, encoder: Encoder) -> tf.Tensor:
        if encoder.cuts_at_spaces:
            return encoder(self.words.raw)
        states = encoder.encode(encoder.lay_out(self.written)[0])
        # The shared traces forget that there is one text, which TFLite's loops must know.
        return tf.reshape(states, [1, -1, encoder.width]) if self.words.starts.shape[0] == 2 else states

    def both_ends(self, encoder: Encoder) -> tuple[Layout, tf.Tensor]:
        """The encoder's layout of each text's beginning and end, and which texts have an unread middle."""
        return self.once(self._both_ends, encoder)

    def _both_ends(self, encoder: Encoder) -> tuple[Layout, tf.Tensor]:
        whole = self.words.characters or Characters.of_strings(self.words.raw)
        characters, has_gap = with_ends(self.written.characters, whole, SPELT_CHARACTERS)
        layout, is_cut = encoder.lay_out_ends(characters)
        if self.words.starts.shape[0] == 2:  # The shared traces forget that there is one text, which TFLite must know.
            layout = Layout(*map(tf.reshape, layout, ([1, -1], [1, -1], [1, 1], [1, 1])))
        return layout, is_cut | has_gap

    def vector(self, encoder: Encoder) -> tf.Tensor:
        """The encoder's vector [batch, width] of `both_ends`."""
        return self.once(self._vector, encoder)

    def _vector(self, encoder: Encoder) -> tf.Tensor:
        vectors = encoder.encode(self.both_ends(encoder)[0])
        return tf.reshape(vectors, [1 if self.words.starts.shape[0] == 2 else -1, encoder.width])

    def is_cut(self, encoder: Encoder) -> tf.Tensor:
        """Whether each text is longer than the encoder reads."""
        if encoder.cuts_at_spaces:
            return self.words.lengths > encoder.max_length
        unspelt = self.written.starts[1:] - self.written.starts[:-1] - 1 < self.words.lengths
        return (self.words.lengths > encoder.max_length) | unspelt | encoder.lay_out(self.written)[1]

    def top_concepts(self) -> tf.Tensor:
        """Each entity's most typical concept [tokens], at its last word."""
        tables = self._conceptualizer.tables
        return take(tables["concepts"], take(tables["concept_starts"], self.matches.entities))

    def linear_scores(
        self, ngrams: UnitPool | None, characters: UnitPool | None = None, ancestors: Sequence[SourceScores] = ()
    ) -> list[tf.Tensor]:
        """Gives scores [batch, classes] from the text's own units, and then from its ancestors, if there are such."""
        scores = []
        if ngrams is not None:
            scores.append(ngrams.pool(self.words, self.top_concepts() if "concepts" in ngrams.units.kinds else None))
        if characters is not None:
            scores[0] += characters.pool_keys(self.words, character_keys(self.spelling), self.spelling.text)
        if ancestors:
            scores.append(self.ancestor_scores(ancestors, self.sure_matches))
        return scores
