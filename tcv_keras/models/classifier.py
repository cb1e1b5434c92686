"""What the classifiers share: labels, the output layer, and calibrated probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.calibration import Calibration
from tcv_keras.layers.indexing import Words
from tcv_keras.models.task import Classes, classes
from tcv_keras.models.text_model import TextModel

UNKNOWN_TEXT = -1e9  # The familiarity of a text with nothing known.


class Classifier(TextModel):
    """Maps strings [batch] to probabilities [batch, classes].

    `features` is the part with nothing to train, which `tf.data` caches; `logits` is the rest.
    """

    task: Classes

    def __init__(
        self,
        labels: Sequence[str],
        multi_label: bool,
        width: int,
        dropout: float,
        sources: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.labels, self.multi_label = tuple(labels), multi_label
        self.task = classes(labels, multi_label)
        self.dropout = keras.layers.Dropout(dropout)
        self.output_layer = keras.layers.Dense(len(labels), kernel_initializer="zeros")
        self.output_layer.build((None, width))
        self.calibration = Calibration(sources, multi_label)

    def features(self, words: Words) -> Tensors:
        raise NotImplementedError

    def encode(self, features: Tensors, training: bool = False) -> tf.Tensor:
        raise NotImplementedError

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        return self.output_layer(self.dropout(self.encode(features, training), training=training))

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores [sources, batch, classes], and whether anything in each text is known."""
        raise NotImplementedError

    def vector(self, words: Words) -> tf.Tensor:
        return self.encode(self.features(words))

    def answer(self, *texts: Words) -> Tensors:
        return {"probabilities": self.calibration(*self.scores(texts[0]))}

    def assess(self, *texts: Words) -> Tensors:
        """The answer with its `familiarity`, the highest logit. Unlike a probability, that is low for a text that
        fits no class, even if one fits it better than the others."""
        return self.assess_scores(*self.scores(texts[0]))

    def assess_scores(self, scores: tf.Tensor, informed: tf.Tensor) -> Tensors:
        familiarity = tf.where(informed, tf.reduce_max(self.calibration.logits(scores), 1), UNKNOWN_TEXT)
        return {"probabilities": self.calibration(scores, informed), "familiarity": familiarity}

    def call(self, texts: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.calibration(*self.scores(self.conceptualizer.read(texts), training))

    def compute_output_spec(self, texts: keras.KerasTensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], len(self.labels)))
