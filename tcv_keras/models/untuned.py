"""A pretrained encoder as it is, whose vectors tell what texts are about before any of them has a label."""

from typing import Any

import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, unit_length
from tcv_keras.models.base import TextModel


class UntunedEncoder(TextModel):
    """Maps strings [batch] to vectors [batch, width] of length 1. It is never stored in a run."""

    def __init__(self, conceptualizer: Conceptualizer, word_vectors: Encoder, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conceptualizer, self.word_vectors, self.width = conceptualizer, word_vectors, word_vectors.width
        self.built = True

    @property
    def takes_batches(self) -> bool:
        return True

    def vector(self, words: Words) -> tf.Tensor:
        return unit_length(self.reading(words).vector(self.word_vectors))
