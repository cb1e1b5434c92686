"""The default classifier: a CCRCNN whose own layers correct what a tuned encoder says."""

import json
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.class_cosines import ClassCosines
from tcv_keras.layers.indexing import Words
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.ngram_classifier import NgramClassifier


@keras.saving.register_keras_serializable("tcv_keras")
class CosineCCRCNN(CCRCNN):
    """A class's logit is its cosine with the encoder's vector of the text, plus CCRCNN's logit, which starts at 0.

    Training ends on the development texts too, so `held_out` keeps what was measured on them before that: the
    `metrics` and `answers` of the whole model, and the `lighter_accuracy` and `lighter_factor` of its linear part.
    """

    def __init__(self, *arguments: Any, held_out_json: str = "null", **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        self.cosines = ClassCosines(len(self.labels), self.word_vectors.width)
        self.held_out_json = held_out_json  # Not a dict, in which Keras would look for layers and weights.

    @property
    def held_out(self) -> Mapping[str, Any] | None:
        return json.loads(self.held_out_json)

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        """`features` include the encoder's `states`."""
        return self.cosines(features["states"][:, 0]) + super().logits(features, training)

    def features(self, words: Words) -> Tensors:
        return self.served_features(self.reading(words))

    def vector(self, words: Words) -> tf.Tensor:
        return self.cosines.centred(self.reading(words).states(self.word_vectors)[:, 0])

    def lighter(self) -> NgramClassifier | None:
        if self.ngrams is None or not self.held_out:
            return None
        parts = self.conceptualizer, self.ngrams, self.characters, self.speller
        lighter = NgramClassifier(*parts, self.labels, self.multi_label)
        lighter.calibration.factors.assign([self.held_out["lighter_factor"]])
        return lighter

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"held_out_json": self.held_out_json}
