"""Text Concept Vector: from a raw text to one vector."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder, token_states
from tcv_keras.layers.concept_attention import ConceptAttention
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, take, unit_length
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.layers.units import UnitPool, unit_concepts
from tcv_keras.models.base import TextModel
from tcv_keras.models.reading import Reading
from tcv_keras.plan.defaults import OTHER_WORDS

_STATIC_LENGTH, _CONCEPT_LENGTH = 0.75, 0.35  # In `EncodedText`, the encoder's part has length 1 beside these.


@keras.saving.register_keras_serializable("tcv_keras")
class TextConceptVector(TextModel):
    """Maps strings [batch] to vectors [batch, width] of length 1, or to zero where nothing is known.

    Args:
        conceptualizer: Reads the texts, and chooses their entities' senses (equation 2 of the TCV paper).
        pool: Averages the trained output vectors of a text's senses, words and phrases.
        inference: Solves for the text's vector from that mean (equations 8 and 9). Without it, the mean is used.
        pretrained, pretrained_share: Word vectors whose sum is joined on, which goes beyond the paper, and that
            sum's share of the squared length.

    >>> model = tcv_keras.load("runs/vectors").keras_model  # It was trained on texts without labels.
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 456])
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        pool: UnitPool,
        inference: TextInference | None = None,
        pretrained: VectorTable | None = None,
        pretrained_share: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conceptualizer, self.pool, self.inference = conceptualizer, pool, inference
        self.pretrained, self.pretrained_share = pretrained, pretrained_share
        self.width = pool.width + (pretrained.width if pretrained else 0)
        self.built = True

    def vector(self, words: Words) -> tf.Tensor:
        matches = self.conceptualizer.match(words)
        kinds, senses = self.pool.units.kinds, None
        if {"concepts", OTHER_WORDS} & set(kinds):
            senses = unit_concepts(kinds, matches, self.conceptualizer.senses(words, matches))
        vectors = self.pool.pool(words, senses)
        vectors = unit_length(vectors if self.inference is None else self.inference(vectors))
        if self.pretrained is not None:
            rows = take(self.pretrained.tables["rows"], words.ids)
            summed = words.weighted_sum(
                words.text, rows, tf.cast(rows > 0, tf.float32), self.pretrained.tables["vectors"]
            )
            parts = [vectors * (1 - self.pretrained_share) ** 0.5, unit_length(summed) * self.pretrained_share**0.5]
            vectors = unit_length(tf.concat(parts, 1))
        return vectors * tf.cast(self.conceptualizer.informed(words, matches), tf.float32)[:, None]

    def subset(self, words: np.ndarray) -> Self:
        conceptualizer, concepts = self.conceptualizer.subset(words)
        pretrained = self.pretrained and self.pretrained.subset(words)
        return self.replace(
            conceptualizer=conceptualizer, pool=self.pool.subset(words, concepts), pretrained=pretrained
        )


@keras.saving.register_keras_serializable("tcv_keras")
class EncodedText(TextModel):
    """Maps strings [batch] to vectors [batch, width] of length 1, or to zero for a text without tokens.

    A vector joins the mean of the encoder's states, a Text Concept Vector, and the mean of the attended concepts.

    Args:
        static: The Text Concept Vector, which is the better at telling which words two texts share.
        word_vectors: The encoder.
        concept_vectors: The concepts that the encoder's states attend to, or None to leave that part out.

    >>> pairs = tcv_keras.load("runs/pairs").keras_model  # It was trained with --recipe=accurate.
    >>> vectors = pairs.backbone(tf.constant(["A dog runs."]))
    """

    def __init__(
        self, static: TextConceptVector, word_vectors: Encoder, concept_vectors: VectorTable | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.static, self.word_vectors, self.concept_vectors = static, word_vectors, concept_vectors
        self.width = word_vectors.width + static.width
        if concept_vectors is not None:
            self.attention = ConceptAttention(word_vectors.width, concept_vectors.width)
            self.width += concept_vectors.width
        self.built = True

    @property
    def conceptualizer(self) -> Conceptualizer:  # type: ignore[override]
        return self.static.conceptualizer

    def vector(self, words: Words) -> tf.Tensor:
        states = Reading(self.conceptualizer, words).states(self.word_vectors)
        parts = [unit_length(states[:, 0]), _STATIC_LENGTH * self.static.vector(words)]
        if self.concept_vectors is not None:
            matches = self.conceptualizer.match(words)
            entities = words.padded(matches.spread(matches.entities), self.word_vectors.max_length)
            concepts = self.conceptualizer.typical_concepts(entities)
            contexts = token_states(states, tf.shape(entities)[1])
            relevant, _ = self.attention(contexts, self.concept_vectors(concepts), concepts > 0)
            parts.append(_CONCEPT_LENGTH * unit_length(tf.reduce_sum(relevant, 1)))
        return unit_length(tf.concat(parts, 1)) * tf.cast(words.lengths > 0, tf.float32)[:, None]

    def subset(self, words: np.ndarray) -> Self:
        concepts = self.conceptualizer.knowledge().subset(words)[1]
        concept_vectors = self.concept_vectors and self.concept_vectors.subset(concepts)
        return self.replace(static=self.static.subset(words), concept_vectors=concept_vectors)
