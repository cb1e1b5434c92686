"""CCRCNN: a convolutional classifier over words joined to their context-relevant concepts."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder, token_states
from tcv_keras.layers.ancestors import SourceScores
from tcv_keras.layers.concept_attention import ConceptAttention
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.context import BidirectionalGRU
from tcv_keras.layers.convolution import ConvolutionPool
from tcv_keras.layers.indexing import Words, size
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.base import NetworkClassifier, Tensors, linear_subset


# The plain name is taken by the class that opens the files of earlier releases.
@keras.saving.register_keras_serializable("tcv_keras", "CCRCNNWithAncestors")
class CCRCNN(NetworkClassifier):
    """Maps strings [batch] to probabilities [batch, classes], by the network of the CCRCNN paper.

    Words x_t -> GRU contexts h_t -> attended concepts c_t (equation 2) -> [x_t; c_t] -> Kim's CNN -> softmax.
    The arguments from `projection` on, but for `max_length` and `max_norm`, go beyond the paper and are off by default.

    Args:
        conceptualizer: Reads the texts, and finds their entities and concepts.
        word_vectors: Gives x_t. With an `Encoder`, x_t depends on the text.
        concept_vectors: The vectors of equation 1. Without them, the model is the plain CNN.
        labels, multi_label: The names of the classes, and whether a text can have several.
        context_units: The GRU's units in each direction.
        filter_widths, filters: The widths of the CNN's filters, and how many it has of each width.
        dropout, input_dropout, word_dropout: The rates before the output layer, on the vectors, and of whole words.
        projection: Narrows the word vectors to this width, unless it is 0.
        join_context: Adds h_t to what the CNN reads.
        mean_pool: Adds the mean of [x_t; c_t] to what the CNN finds.
        max_length: The network reads this many tokens of a text.
        ngrams, characters: A linear model of words and word pairs, and one of runs of characters.
        add_concepts: Narrows the concept vectors like the words and takes x_t + c_t for [x_t; c_t], so that what is
            learned about words holds for concepts too.
        stand_in_weight: Scales c_t where x_t is zero, so that concepts make up for a missing vector.
        speller: Mends slips in unknown words.
        ancestors: A linear model of the entities' concepts, for each source of the knowledge base.
        max_norm: Limits the length of each class's output weights, as in Kim's CNN, unless it is 0.
        pooling: Ranks a quoted message below the sender's own words.

    >>> model = tcv_keras.load("runs/small").keras_model  # It was trained with --recipe=small.
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
    """

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        word_vectors: VectorTable | Encoder,
        concept_vectors: VectorTable | None,
        labels: Sequence[str],
        multi_label: bool = False,
        context_units: int = 150,
        filter_widths: Sequence[int] = (3, 4, 5),
        filters: int = 100,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
        word_dropout: float = 0.0,
        projection: int = 0,
        join_context: bool = False,
        mean_pool: bool = False,
        max_length: int = 400,
        ngrams: UnitPool | None = None,
        add_concepts: bool = False,
        stand_in_weight: float = 1.0,
        characters: UnitPool | None = None,
        speller: Speller | None = None,
        ancestors: Sequence[SourceScores] = (),
        max_norm: float = 0.0,
        pooling: ParagraphPooling | None = None,
        **kwargs: Any,
    ) -> None:
        word_width = projection or word_vectors.width
        joined_width = word_width + (0 if concept_vectors is None or add_concepts else concept_vectors.width)
        width = len(filter_widths) * filters + (joined_width if mean_pool else 0)
        sources = 1 + (ngrams is not None) + bool(ancestors)
        super().__init__(labels, multi_label, width, dropout, sources, **kwargs)
        self.conceptualizer, self.word_vectors, self.concept_vectors = conceptualizer, word_vectors, concept_vectors
        self.ngrams, self.add_concepts, self.stand_in_weight = ngrams, add_concepts, stand_in_weight
        self.context_units, self.filter_widths, self.filters = context_units, tuple(filter_widths), filters
        self.projection, self.join_context, self.mean_pool = projection, join_context, mean_pool
        self.max_length, self.characters, self.speller = max_length, characters, speller
        self.ancestors, self.max_norm, self.pooling = list(ancestors), max_norm, pooling
        if max_norm:
            self.output_layer.kernel.constraint = keras.constraints.MaxNorm(max_norm)
        self.drop_inputs = keras.layers.SpatialDropout1D(input_dropout)
        self.drop_words = keras.layers.Dropout(word_dropout, noise_shape=(None, None, 1))
        if projection:
            self.project = keras.layers.Dense(projection, use_bias=False, kernel_initializer="identity")
            self.project.build((None, word_vectors.width))
        if concept_vectors is not None:
            self.context = BidirectionalGRU(word_width, context_units)
            self.attention = ConceptAttention(2 * context_units, word_width if add_concepts else concept_vectors.width)
            if join_context:
                joined_width += 2 * context_units
        self.convolution = ConvolutionPool(joined_width, filter_widths, filters)
        self.built = True

    @property
    def pads(self) -> bool:
        return True

    def features(self, words: Words) -> Tensors:
        reading = self.reading(words)
        features = reading.token_features(self.max_length)
        return features | {"states": reading.states(self.word_vectors)} if self.encoder else features

    def is_cut(self, words: Words) -> tf.Tensor:
        cut = words.lengths > self.max_length
        return cut if self.encoder is None else cut | self.reading(words).is_cut(self.encoder)

    def encode(self, features: Tensors, training: bool = False) -> tf.Tensor:
        present = features["words"] > 0
        joined, contexts, _ = self.attend(features, training)
        read = tf.concat([joined, contexts], -1) if self.join_context and contexts is not None else joined
        pooled = self.convolution(self.drop_inputs(read, training=training), present)
        if not self.mean_pool:
            return pooled
        keep = tf.expand_dims(tf.cast(present, tf.float32), -1)
        mean = tf.reduce_sum(joined * keep, 1) / tf.maximum(tf.reduce_sum(keep, 1), 1)
        return tf.concat([pooled, mean], -1)

    def attend(self, features: Tensors, training: bool = False) -> tuple[tf.Tensor, Any, Any]:
        """Gives [x_t; c_t], h_t and the attention of equation 2, each [batch, length, ...].

        Without concepts, it gives x_t, and None for the other two.
        """
        words = self.drop_inputs(self._represent(features), training=training)
        words = self.drop_words(self.project(words) if self.projection else words, training=training)
        if self.concept_vectors is None:
            return words, None, None
        contexts = self.context(words, features["words"] > 0)
        concepts = self.conceptualizer.typical_concepts(features["entities"])
        relevant, attention = self.attention(
            contexts, self._embed_concepts(self.concept_vectors, concepts), concepts > 0
        )
        if self.stand_in_weight != 1:
            relevant *= tf.where(tf.reduce_max(tf.abs(words), -1, keepdims=True) > 0, 1.0, self.stand_in_weight)
        return words + relevant if self.add_concepts else tf.concat([words, relevant], -1), contexts, attention

    def _embed_concepts(self, table: VectorTable, concepts: tf.Tensor) -> tf.Tensor:
        if not (self.add_concepts and self.projection):
            return table(concepts)
        distinct, places = tf.unique(tf.reshape(concepts, [-1]))
        return tf.gather(self.project(table(distinct)), tf.reshape(places, tf.shape(concepts)))

    def _represent(self, features: Tensors) -> tf.Tensor:
        if isinstance(self.word_vectors, Encoder):
            return token_states(features["states"], tf.shape(features["words"])[1])
        return self.word_vectors(features["words"])

    def attention_by_token(self, words: Words) -> tf.Tensor:
        """For a batch of one text, the attention [tokens, top_concepts]: zero past what the network reads."""
        attention = self.attend(self.features(words))[2][0]
        return tf.pad(attention, [[0, size(words.ids) - size(attention)], [0, 0]])

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        words = self.read_once(words)
        linear = words.reading.linear_scores(self.ngrams, self.characters, self.ancestors)
        scores = [self.logits(self.encoded_features(words, training), training), *linear]
        return self.with_guesses(scores, words.reading), words.reading.informed()

    def fold_projection(self) -> Self:
        """The same function with the projection multiplied into the vectors, which makes them smaller."""
        if not self.projection or self.encoder:
            return self
        tables = {"word_vectors": self.word_vectors, "concept_vectors": self.add_concepts and self.concept_vectors}
        narrow = {
            name: VectorTable(table.array("rows"), table.array("vectors") @ self.project.kernel.numpy())
            for name, table in tables.items()
            if table
        }
        return self.replace(**narrow, projection=0)

    def subset(self, words: np.ndarray) -> Self:
        parts, concepts = linear_subset(self, words)
        return self.replace(
            **parts,
            word_vectors=self.encoder or self.word_vectors.subset(words),
            concept_vectors=self.concept_vectors and self.concept_vectors.subset(concepts),
        )

    def get_config(self) -> dict[str, Any]:
        return self._config_of(
            CCRCNN, dropout=self.dropout.rate, input_dropout=self.drop_inputs.rate, word_dropout=self.drop_words.rate
        )
