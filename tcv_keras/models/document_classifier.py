"""A softmax over text vectors: equations 17 and 18 of the TCV paper."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.reading import Reading
from tcv_keras.models.text_model import TextModel


@keras.saving.register_keras_serializable("tcv_keras")
class DocumentClassifier(Classifier):
    """Classifies the vectors of a frozen `backbone`, which reads the whole text.

    Beyond the paper, `ngrams` adds a linear model of words, word pairs and concepts.
    """

    def __init__(
        self,
        backbone: TextModel,
        labels: Sequence[str],
        multi_label: bool = False,
        dropout: float = 0.0,
        ngrams: UnitPool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(labels, multi_label, backbone.width, dropout, sources=1 + (ngrams is not None), **kwargs)
        self.backbone, self.ngrams = backbone, ngrams
        self.built = True

    @property
    def conceptualizer(self) -> Conceptualizer:  # type: ignore[override]
        return self.backbone.conceptualizer

    def vector(self, words: Words) -> tf.Tensor:
        return self.backbone.vector(words)

    def features(self, words: Words) -> Tensors:
        return {"vector": self.vector(words)}

    def encode(self, features: Tensors, training: bool = False) -> tf.Tensor:
        # Elements of about 1, which learning rates assume.
        return features["vector"] * self.backbone.width**0.5

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        features = self.features(words)
        scores = [self.logits(features, training)]
        if self.ngrams is not None:
            scores.append(Reading(self.conceptualizer, words).linear_scores(self.ngrams, None))
        return tf.stack(scores), tf.reduce_max(tf.abs(features["vector"]), 1) > 0

    def subset(self, words: np.ndarray) -> Self:
        ngrams = self.ngrams and self.ngrams.subset(words, self.conceptualizer.knowledge().subset(words)[1])
        return self.replace(backbone=self.backbone.subset(words), ngrams=ngrams)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "backbone": self.backbone,
            "labels": list(self.labels),
            "multi_label": self.multi_label,
            "dropout": self.dropout.rate,
            "ngrams": self.ngrams,
        }
