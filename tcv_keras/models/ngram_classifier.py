"""A linear model of words, concepts and characters alone: what is left of a model when its encoder must go."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.reading import Reading


@keras.saving.register_keras_serializable("tcv_keras")
class NgramClassifier(Classifier):
    def __init__(
        self,
        conceptualizer: Conceptualizer,
        ngrams: UnitPool,
        characters: UnitPool | None,
        speller: Speller | None,
        labels: Sequence[str],
        multi_label: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(labels, multi_label, len(labels), 0.0, **kwargs)
        self.conceptualizer, self.ngrams, self.characters, self.speller = conceptualizer, ngrams, characters, speller
        self.built = True

    def vector(self, words: Words) -> tf.Tensor:
        return self.scores(words)[0][0]

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        reading = Reading(self.conceptualizer, words, self.speller)
        return reading.linear_scores(self.ngrams, self.characters)[None], reading.informed()

    def subset(self, words: np.ndarray) -> Self:
        conceptualizer, concepts = self.conceptualizer.subset(words)
        speller = self.speller and self.speller.subset(words)
        return self.replace(conceptualizer=conceptualizer, ngrams=self.ngrams.subset(words, concepts), speller=speller)

    def get_config(self) -> dict[str, Any]:
        names = ("name", "conceptualizer", "ngrams", "characters", "speller", "multi_label")
        return {name: getattr(self, name) for name in names} | {"labels": list(self.labels)}
