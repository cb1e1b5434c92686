"""The default classifier: a CCRCNN whose own layers correct what a tuned encoder says."""

from collections.abc import Mapping
from typing import Any, Self

import keras
import tensorflow as tf

from tcv_keras import migrations
from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.class_cosines import ClassCosines
from tcv_keras.layers.indexing import Words
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.ngram_classifier import NgramClassifier


@keras.saving.register_keras_serializable("tcv_keras")
class CosineCCRCNN(CCRCNN):
    """A class's logit is its cosine with the encoder's vector of the text, plus CCRCNN's logit, which starts at 0.

    `linear_factor` calibrates the linear part for when it answers alone, in a file too small for the encoder.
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

    def features(self, words: Words) -> Tensors:
        return self.served_features(self.reading(words))

    def vector(self, words: Words) -> tf.Tensor:
        return self.cosines.centred(self.reading(words).states(self.word_vectors)[:, 0])

    def lighter(self) -> NgramClassifier | None:
        if self.ngrams is None or self.linear_factor is None:
            return None
        parts = self.conceptualizer, self.ngrams, self.characters, self.speller
        lighter = NgramClassifier(*parts, self.labels, self.multi_label)
        lighter.calibration.factors.assign([self.linear_factor])
        return lighter

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"linear_factor": self.linear_factor}
