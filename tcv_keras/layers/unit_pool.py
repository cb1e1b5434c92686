"""A weighted sum over the units of a text."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.arrays import renumbering
from tcv_keras.layers.indexing import Words, scatter_add, take
from tcv_keras.layers.tables import Table, TableLayer
from tcv_keras.layers.units import Units, unit_keys


@keras.saving.register_keras_serializable("tcv_keras")
class UnitPool(TableLayer):
    """sum_u weight_u vector_u / norm, over a text's units u: [texts, width], and zero where none is known.

    With `distinct`, a repeated unit counts once and the norm is the weights' Euclidean length, as in TF-IDF.
    Otherwise the norm is their sum, which gives a mean.
    """

    def __init__(self, units: Units, weights: Table, vectors: Table, distinct: bool, **kwargs: Any) -> None:
        super().__init__({"weights": weights, "vectors": vectors}, **kwargs)
        self.units, self.distinct = units, distinct
        self.width = self.tables["vectors"].shape[1]

    def pool(self, words: Words, concepts: tf.Tensor | None) -> tf.Tensor:
        return self.pool_keys(words, unit_keys(self.units.kinds, words.ids, concepts), words.text)

    def pool_keys(self, words: Words, keys: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
        text, ids = self.units.bag_of_keys(keys, text, self.distinct)
        weights = take(self.tables["weights"], ids, tf.float32)
        norms = scatter_add(text, weights**2 if self.distinct else weights, words.text_count)
        norms = tf.maximum(tf.sqrt(norms) if self.distinct else norms, 1e-12)
        return words.sum_rows(text, ids, self.tables["vectors"], self.tables["weights"]) / norms[:, None]

    def subset(self, words: np.ndarray, concepts: np.ndarray) -> "UnitPool":
        return self.renumbered(renumbering(words), renumbering(concepts))

    def renumbered(self, words: np.ndarray, concepts: np.ndarray) -> "UnitPool":
        units, former = self.units.renumbered(words, concepts)
        return UnitPool(units, self.array("weights")[former], self.array("vectors")[former], self.distinct)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "units": self.units, **self.table_specs(), "distinct": self.distinct}
