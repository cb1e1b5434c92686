"""The one conceptualizer, shared by training, serving and TFLite."""

import dataclasses
from collections.abc import Mapping, MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.indexing import Words, list_places, longest_list, take
from tcv_keras.layers.matching import Matches, match_entities
from tcv_keras.layers.senses import choose_senses
from tcv_keras.layers.tables import Table, TableLayer
from tcv_keras.text.sentences import UNKNOWN_ID
from tcv_keras.text.tokens import tokenize


@keras.saving.register_keras_serializable("tcv_keras")
class Conceptualizer(TableLayer):
    """Maps raw strings [batch] to ids, padded with 0.

    `words` [batch, length], 1 for an unknown word; `entities` [batch, length], the entity that each word is
    part of; `concepts` [batch, length, top_concepts], that entity's most typical concepts; and `senses`
    [batch, length], the central concept of the sense that it has in this text.
    """

    def __init__(
        self,
        knowledge: KnowledgeBase | Mapping[str, Table],
        top_concepts: int = 10,
        unambiguous_percent: int = 30,
        use_prior: bool = True,
        bucket_width: int | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(knowledge, KnowledgeBase):
            bucket_width = longest_list(knowledge.trie_buckets)
            knowledge = knowledge.arrays()
        super().__init__(knowledge, **kwargs)
        self.top_concepts = top_concepts
        self.unambiguous_percent = unambiguous_percent
        self.use_prior = use_prior
        self.bucket_width = bucket_width or 1
        self._index_words()

    def _index_words(self) -> None:
        with tf.init_scope():
            words = tf.strings.split(self.array("word_text").tobytes(), "\n")
            entries = tf.lookup.KeyValueTensorInitializer(words, tf.range(tf.size(words)))
            self.word_table = tf.lookup.StaticHashTable(entries, UNKNOWN_ID)

    def load_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        super().load_own_variables(store)
        self._index_words()

    def knowledge(self) -> KnowledgeBase:
        return KnowledgeBase(
            **{field.name: self.array(field.name) for field in dataclasses.fields(KnowledgeBase)}
        )

    def with_knowledge(self, knowledge: KnowledgeBase) -> "Conceptualizer":
        return Conceptualizer(knowledge, self.top_concepts, self.unambiguous_percent, self.use_prior)

    @property
    def vocabulary_size(self) -> int:
        return self.tables["lemmas"].shape[0]

    @property
    def concept_count(self) -> int:
        return self.tables["similar_starts"].shape[0] - 2

    def read(self, texts: tf.Tensor) -> Words:
        """The only step that uses string ops. TFLite replaces it with `ByteReader`."""
        tokens = tokenize(tf.reshape(texts, [-1])).with_row_splits_dtype(tf.int32)
        return Words(self.word_table.lookup(tokens.values), tokens.value_rowids(), tokens.row_splits)

    def match(self, words: Words) -> Matches:
        return match_entities(words.ids, self.tables, self.bucket_width)

    def typical_concepts(self, entities: tf.Tensor) -> tf.Tensor:
        """Maps entities [...] to their concepts [..., top_concepts], the most typical first."""
        places, _ = list_places(self.tables["concept_starts"], entities, self.top_concepts)
        return take(self.tables["concepts"], places)

    def senses(self, words: Words, matches: Matches) -> tf.Tensor:
        """The sense of each entity [tokens], at its last word."""
        return choose_senses(words, matches.entities, self.tables, self.unambiguous_percent, self.use_prior)

    def call(self, texts: tf.Tensor) -> dict[str, tf.Tensor]:
        words = self.read(texts)
        matches = self.match(words)
        entities = words.padded(matches.spread(matches.entities))
        return {
            "words": words.padded(words.ids),
            "entities": entities,
            "concepts": self.typical_concepts(entities),
            "senses": words.padded(matches.spread(self.senses(words, matches))),
        }

    def compute_output_spec(self, texts: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
        shapes = {"words": (), "entities": (), "concepts": (self.top_concepts,), "senses": ()}
        return {
            name: keras.KerasTensor((texts.shape[0], None, *shape), "int32") for name, shape in shapes.items()
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "knowledge": self.table_specs(),
            "top_concepts": self.top_concepts,
            "unambiguous_percent": self.unambiguous_percent,
            "use_prior": self.use_prior,
            "bucket_width": self.bucket_width,
        }
