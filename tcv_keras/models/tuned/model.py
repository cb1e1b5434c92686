"""The default classifier, `CosineCCRCNN`, and `NgramClassifier`, its linear part for files too small for an encoder."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.class_scores import ClassCosines
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.base import Classifier, Tensors
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.reading import Reading
from tcv_keras.stored import migrations


@keras.saving.register_keras_serializable("tcv_keras")
class CosineCCRCNN(CCRCNN):
    """The default classifier, which maps strings [batch] to probabilities [batch, classes].

    A class's logit is its cosine with the encoder's vector of the text, plus CCRCNN's logit, which starts at 0.

    Args:
        arguments, kwargs: Those of `CCRCNN`, with an `Encoder` as `word_vectors`.
        linear_factor: Calibrates the linear part for when it answers alone, in a file too small for the encoder.

    >>> model = tcv_keras.load("runs/first").keras_model
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
    """

    def __init__(self, *arguments: Any, linear_factor: float | None = None, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        self.cosines = ClassCosines(len(self.labels), self.word_vectors.width)
        self.linear_factor = linear_factor

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config(migrations.cosine_ccrcnn_config(dict(config)))

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        """`features` include the encoder's `states`."""
        return self.cosines(features["states"][:, 0]) + super().logits(features, training)

    def vector(self, words: Words) -> tf.Tensor:
        return self.cosines.centred(self.reading(words).states(self.word_vectors)[:, 0])

    def lighter(self) -> "NgramClassifier | None":
        if self.ngrams is None or self.linear_factor is None:
            return None
        parts = self.conceptualizer, self.ngrams, self.characters, self.speller
        lighter = NgramClassifier(*parts, self.labels, self.multi_label)
        lighter.calibration.factors.assign([self.linear_factor])
        return lighter

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"linear_factor": self.linear_factor}


@keras.saving.register_keras_serializable("tcv_keras")
class NgramClassifier(Classifier):
    """Maps strings [batch] to probabilities [batch, classes], by the default classifier's linear model alone.

    Args:
        conceptualizer: Reads the texts, and finds their entities and concepts.
        ngrams, characters: The weights of words, word pairs and concepts, and those of runs of characters, if any.
        speller: Mends slips in unknown words, unless it is None.
        labels, multi_label: The names of the classes, and whether a text can have several.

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
        **kwargs: Any,
    ) -> None:
        super().__init__(labels, multi_label, len(labels), 0.0, **kwargs)
        self.conceptualizer, self.ngrams, self.characters, self.speller = conceptualizer, ngrams, characters, speller
        self.built = True

    def vector(self, words: Words) -> tf.Tensor:
        return self.scores(words)[0][0]

    def reading(self, words: Words) -> Reading:
        return Reading(self.conceptualizer, words, self.speller)

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        reading = self.reading(words)
        return reading.linear_scores(self.ngrams, self.characters)[None], reading.informed()

    def subset(self, words: np.ndarray) -> Self:
        conceptualizer, concepts = self.conceptualizer.subset(words)
        speller = self.speller and self.speller.subset(words)
        return self.replace(conceptualizer=conceptualizer, ngrams=self.ngrams.subset(words, concepts), speller=speller)
