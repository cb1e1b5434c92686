"""All that a model reads off its texts before any weights come in, and the linear model over it."""

import functools

import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.indexing import Words, take
from tcv_keras.layers.matching import Matches
from tcv_keras.layers.piece_layout import Written
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.units import UnitPool, character_keys
from tcv_keras.text.byte_tokens import Spelling
from tcv_keras.text.characters import Characters


class Reading:
    """Each part is worked out when it is first asked for.

    A `speller` mends `words` and `written`, and a `glossary` adds to `written`.
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        words: Words,
        speller: Speller | None = None,
        glossary: Glossary | None = None,
    ) -> None:
        self._conceptualizer, self.words = conceptualizer, words
        if speller is not None:
            self.words, self.written = speller.mend(words, self.spelling, self.written)
        if glossary is not None:
            self.written = glossary.gloss(self.words, top_concepts(conceptualizer, self.matches), self.written)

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
        return self._conceptualizer.match(self.words)

    def token_features(self, max_length: int) -> dict[str, tf.Tensor]:
        """The `words` and `entities` of each text's first tokens, each [batch, length]."""
        by_token = {"words": self.words.ids, "entities": self.matches.spread(self.matches.entities)}
        return {name: self.words.padded(values, max_length) for name, values in by_token.items()}

    def informed(self) -> tf.Tensor:
        return self._conceptualizer.informed(self.words, self.matches)

    def states(self, encoder: Encoder) -> tf.Tensor:
        """Gives the encoder's states [batch, 1 + tokens, width], computing them unless they came with the words."""
        if self.words.states is not None:
            return self.words.states
        if encoder.cuts_at_spaces:
            return encoder(self.words.raw)
        states = encoder.encode(encoder.lay_out(self.written)[0])
        # The shared traces forget that there is one text, which TFLite's loops must know.
        return tf.reshape(states, [1, -1, encoder.width]) if self.words.starts.shape[0] == 2 else states

    def linear_scores(self, ngrams: UnitPool, characters: UnitPool | None) -> tf.Tensor:
        """Scores [batch, classes] from the words, word pairs and concepts, and from the runs of characters."""
        scores = ngrams.pool(self.words, top_concepts(self._conceptualizer, self.matches))
        if characters is None:
            return scores
        return scores + characters.pool_keys(self.words, character_keys(self.spelling), self.spelling.text)


def top_concepts(conceptualizer: Conceptualizer, matches: Matches) -> tf.Tensor:
    """Each entity's most typical concept [tokens]: what a linear model counts beside the words."""
    tables = conceptualizer.tables
    return take(tables["concepts"], take(tables["concept_starts"], matches.entities))
