"""The default classifier, `TunedClassifier`, and `NgramClassifier`, what is left of it without its encoder."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.ancestors import SourceScores
from tcv_keras.layers.class_scores import ClassCosines, TrafficScores
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, unit_length
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.stand_ins import StandIns
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.base import Classifier, linear_subset
from tcv_keras.models.reading import Reading
from tcv_keras.text.characters import sum_by

# The encoder gives a vague request a logit of about 4, and a plain one about 7. A title ranks below both, and a listed
# name between them. Beyond that, knowledge adds only a little to a paragraph's rank.
_TITLE_RANK, _KNOWN_RANK, _KNOWN_LIFT = 2.5, 5.5, 2.0


@keras.saving.register_keras_serializable("tcv_keras")
class NgramClassifier(Classifier):
    """Maps strings [batch] to probabilities [batch, classes], by the default classifier's linear models alone.

    Args:
        conceptualizer: Reads the texts, and finds their entities and concepts.
        ngrams, characters: The weights of words and word pairs, and those of runs of characters, if any.
        speller: Mends slips in unknown words, unless it is None.
        labels, multi_label: The names of the classes, and whether a text can have several.
        ancestors: A linear model of the entities' concepts, for each source of the knowledge base.
        pooling: Ranks a quoted message below the sender's own words.

    >>> model = tcv_keras.load("runs/first").keras_model.lighter()
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        ngrams: UnitPool,
        characters: UnitPool | None,
        speller: Speller | None,
        labels: Sequence[str],
        multi_label: bool = False,
        ancestors: Sequence[SourceScores] = (),
        pooling: ParagraphPooling | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(labels, multi_label, 1 + bool(ancestors), **kwargs)
        self.conceptualizer, self.ngrams, self.characters, self.speller = conceptualizer, ngrams, characters, speller
        self.ancestors, self.pooling = list(ancestors), pooling
        self.built = True

    def vector(self, words: Words) -> tf.Tensor:
        return self.pooled(words).scores[0]

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        reading = self.reading(words)
        scores = reading.linear_scores(self.ngrams, self.characters, self.ancestors)
        return self.with_guesses(scores, reading), reading.informed()

    def subset(self, words: np.ndarray) -> Self:
        return self.replace(**linear_subset(self, words)[0])


@keras.saving.register_keras_serializable("tcv_keras")
class TunedClassifier(Classifier):
    """The default classifier, which maps strings [batch] to probabilities [batch, classes].

    A class's logit is the sum of its cosine with the encoder's vector of the text, and a linear model of the ancestors
    of the text's entities. Where the encoder is weak, a linear model of the text's words is added.

    Args:
        conceptualizer: Reads the texts, and finds their entities and concepts.
        word_vectors: The encoder.
        labels, multi_label: The names of the classes, and whether a text can have several.
        speller: Mends slips in unknown words, unless it is None.
        ngrams, characters: The weights of words and word pairs, and those of runs of characters, if any.
        ancestors: A linear model of the entities' concepts, for each source of the knowledge base.
        lighter_factors: Calibrate the linear models for when they answer alone, in a file too small for the encoder.
        blends_ngrams: Whether `ngrams` and `characters` add to the logits. If not, only a `lighter` export has them.
        traffic: A last correction, which was learned from a checked sample of real traffic.
        stand_ins: What the encoder reads in place of the things that an update has added or moved.
        pooling: Weighs a text's paragraphs. A run from before version 0.4.0 has none, and reads a text's two ends.
        none_logit: The score of "none of these" beside the cosines' scores, if training has taught it.

    >>> model = tcv_keras.load("runs/first").keras_model
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        word_vectors: Encoder,
        labels: Sequence[str],
        multi_label: bool = False,
        speller: Speller | None = None,
        ngrams: UnitPool | None = None,
        characters: UnitPool | None = None,
        ancestors: Sequence[SourceScores] = (),
        lighter_factors: Sequence[float] = (),
        traffic: TrafficScores | None = None,
        stand_ins: StandIns | None = None,
        blends_ngrams: bool = True,
        pooling: ParagraphPooling | None = None,
        none_logit: float | None = None,
        **kwargs: Any,
    ) -> None:
        sources = 1 + (ngrams is not None and blends_ngrams) + bool(ancestors) + (traffic is not None)
        super().__init__(labels, multi_label, sources, **kwargs)
        self.conceptualizer, self.word_vectors, self.speller = conceptualizer, word_vectors, speller
        self.ngrams, self.characters, self.ancestors = ngrams, characters, list(ancestors)
        self.lighter_factors, self.max_length = tuple(lighter_factors), word_vectors.max_length
        self.traffic, self.stand_ins, self.pooling = traffic, stand_ins, pooling
        self.blends_ngrams = blends_ngrams
        self.none_logit = self.calibration.none_logit = none_logit
        self.cosines = ClassCosines(len(labels), word_vectors.width)
        self.built = True

    def vector(self, words: Words) -> tf.Tensor:
        words = self.read_once(words)
        return unit_length(self.pooled_vectors(words, self.cosines.centred(words.reading.vector(self.word_vectors))))

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        reading = self.reading(words)
        vector = reading.vector(self.word_vectors)
        scores = [self.cosines(vector), *self._linear_scores(reading)]
        if self.traffic is not None:
            scores.append(self.traffic.scores(self.cosines.centred(vector), reading.words, reading.spelling))
        return self.with_guesses(scores, reading, -1 if self.traffic is None else -2), reading.informed()

    def pooling_logits(self, scores: tf.Tensor) -> tf.Tensor:
        """A cosine is low for a paragraph that fits no class, which a probability would hide."""
        return self.calibration.logits(scores) / self.calibration.factors.value[0]

    def ranking_logits(self, scores: tf.Tensor, likeness_to_a_title: tf.Tensor) -> tf.Tensor:
        """Neither "Accounts Payable" nor "Sent from my Zephra" must outrank a request, though each fits a class."""
        factors, place = self.calibration.factors.value, self.calibration.sources - 1 - (self.traffic is not None)
        known = scores[place] * factors[place] / factors[0] if self.ancestors else 0.0
        unaided = self.pooling_logits(scores) - known
        unaided -= tf.expand_dims(likeness_to_a_title, 1) * tf.nn.relu(unaided - _TITLE_RANK)
        return tf.minimum(unaided + known, tf.maximum(unaided + _KNOWN_LIFT, _KNOWN_RANK))

    def _linear_scores(self, reading: Reading) -> list[tf.Tensor]:
        ngrams, characters = (self.ngrams, self.characters) if self.blends_ngrams else (None, None)
        return reading.linear_scores(ngrams, characters, self.ancestors)

    def digest(self, words: Words) -> tf.Tensor:
        """Numbers [batch, n] that change if a knowledge base changes a text's answer. They need no encoder."""
        reading = self.reading(words)
        ids = tf.cast(reading.both_ends(self.word_vectors)[0].ids, tf.float64)
        pieces = tf.reduce_sum(ids * tf.math.sqrt(2 + tf.range(tf.shape(ids)[1], dtype=tf.float64)), 1)
        linear = self._linear_scores(reading)
        linear += [reading.ancestor_scores(self.ancestors, reading.matches)] if self.ancestors else []
        scores = [tf.cast(each, tf.float64) for each in linear]
        digest = tf.concat([pieces[:, None], tf.cast(reading.informed(), tf.float64)[:, None], *scores], 1)
        return sum_by(words.paragraphs.text, digest, words.paragraphs.text_count) if words.paragraphs else digest

    def is_cut(self, words: Words) -> tf.Tensor:
        return self.reading(words).both_ends(self.word_vectors)[1]

    def lighter(self) -> NgramClassifier | None:
        if self.ngrams is None or self.traffic is not None:  # Without the encoder, that correction would be lost.
            return None
        parts = self.conceptualizer, self.ngrams, self.characters, self.speller
        pooling = self.pooling and ParagraphPooling.of_quotes()
        lighter = NgramClassifier(*parts, self.labels, self.multi_label, self.ancestors, pooling)
        lighter.calibration.factors.assign(self.lighter_factors)
        return lighter

    def subset(self, words: np.ndarray) -> Self:
        parts = linear_subset(self, words)[0]
        wordings = self.stand_ins.wordings(self.conceptualizer.knowledge()) if self.stand_ins else {}
        return self.replace(**parts, stand_ins=StandIns.of(parts["conceptualizer"].knowledge(), wordings))
