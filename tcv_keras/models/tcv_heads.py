"""The two models on top of text vectors: a classifier of documents, and the relatedness of two texts."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.relatedness import RATINGS, RelatednessHead, alignment
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.base import NetworkClassifier, Tensors, TextModel
from tcv_keras.scoring.task import Pairs


@keras.saving.register_keras_serializable("tcv_keras")
class DocumentClassifier(NetworkClassifier):
    """Maps strings [batch] to probabilities [batch, classes], by a softmax over the vectors of whole texts.

    Args:
        backbone: The frozen model that gives the vectors.
        labels, multi_label: The names of the classes, and whether a text can have several.
        dropout: The rate before the output layer.
        ngrams: A linear model of words, word pairs and concepts, which goes beyond the paper.

    >>> model = tcv_keras.load("runs/documents").keras_model  # It was trained with --model=tcv.
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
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
        return self.encoded_features(words)["vector"]

    def features(self, words: Words) -> Tensors:
        return {"vector": self.backbone.vector(words)}

    def encode(self, features: Tensors, training: bool = False) -> tf.Tensor:
        # Scaling gives the elements a size of about 1, which the learning rates assume.
        return features["vector"] * self.backbone.width**0.5

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        features = self.encoded_features(words, training)
        scores = [self.logits(features, training), *self.reading(words).linear_scores(self.ngrams)]
        return tf.stack(scores), tf.reduce_max(tf.abs(features["vector"]), 1) > 0

    def subset(self, words: np.ndarray) -> Self:
        ngrams = self.ngrams and self.ngrams.subset(words, self.conceptualizer.knowledge().subset(words)[1])
        return self.replace(backbone=self.backbone.subset(words), ngrams=ngrams)

    def get_config(self) -> dict[str, Any]:
        return self._config_of(DocumentClassifier, dropout=self.dropout.rate)


@keras.saving.register_keras_serializable("tcv_keras")
class Siamese(TextModel):
    """Maps a pair of strings, each [batch], to scores [batch] that are the same in either order.

    Args:
        backbone: The model that gives both texts their vectors.
        head: Maps two vectors to the logits of the five ratings (equation 10 of the TCV paper).
        score_range: The lowest and the highest score.

    >>> model = tcv_keras.load("runs/pairs").keras_model
    >>> model([tf.constant(["A dog runs."]), tf.constant(["A puppy plays."])]).shape
    TensorShape([1])
    """

    def __init__(
        self,
        backbone: TextModel,
        head: RelatednessHead,
        score_range: Sequence[float] = (1.0, 5.0),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.head, self.score_range = backbone, head, tuple(score_range)
        self.task = Pairs(tuple(score_range))
        self.built = True

    @property
    def conceptualizer(self) -> Conceptualizer:  # type: ignore[override]
        return self.backbone.conceptualizer

    def vector(self, words: Words) -> tf.Tensor:
        return self.backbone.vector(words)

    def vector_and_states(self, words: Words) -> tuple[tf.Tensor, ...]:
        """Gives the texts' vectors and, if the head reads them, the tokens' states."""
        if not (self.head.aligned and self.encoder):
            return (self.vector(words),)
        states = self.reading(words).states(self.encoder)
        return self.vector(words._replace(states=states)), states[:, 1:]

    def pair_features(self, left: Sequence[tf.Tensor], right: Sequence[tf.Tensor]) -> Tensors:
        """Makes the head's features from each side's `vector_and_states`."""
        features = {"text_a": left[0], "text_b": right[0]}
        return features | {"alignment": alignment(left[1], right[1])} if self.head.aligned else features

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        scale = self.backbone.width**0.5  # The learning rates assume elements with a size of about 1.
        left, right = (features[name] * scale for name in self.text_inputs)
        return self.head(left, right, training=training, cosines=features.get("alignment"))

    def score(self, logits: tf.Tensor) -> tf.Tensor:
        """Computes equation 11 of the TCV paper, and stretches its 1 to 5 over the range of the training scores."""
        low, high = self.score_range
        return low + (high - low) * (tf.reduce_sum(tf.nn.softmax(logits) * RATINGS, -1) - 1) / 4

    def answer(self, *texts: Words) -> Tensors:
        features = self.pair_features(*map(self.vector_and_states, texts))
        scores, vectors = self.score(self.logits(features)), (features[name] for name in self.text_inputs)
        # Two zero vectors do not differ, which the head would take for likeness.
        is_known = tf.minimum(*(tf.reduce_max(tf.abs(vector), 1) for vector in vectors)) > 0
        return {"score": tf.where(is_known, scores, float(self.score_range[0]))}

    def call(self, texts: Sequence[tf.Tensor]) -> tf.Tensor:
        return self.answer(*map(self.conceptualizer.read, texts))["score"]

    def compute_output_spec(self, texts: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor(texts[0].shape[:1])

    def subset(self, words: np.ndarray) -> Self:
        return self.replace(backbone=self.backbone.subset(words))
