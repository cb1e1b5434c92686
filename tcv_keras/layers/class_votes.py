"""Lets a concept that is named like a class count for that class."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, list_places, scatter_add, take
from tcv_keras.layers.matching import Matches
from tcv_keras.layers.tables import Table, TableLayer

VOTE = 2.4  # In logits, before the calibration weighs it.


@keras.saving.register_keras_serializable("tcv_keras")
class ClassVotes(TableLayer):
    """A class gets one vote from a text that names anything below it in the taxonomy.

    The table `classes` has each concept's class, counted from 1, or 0. An entity has at most `depth` concepts.
    """

    def __init__(self, tables: Mapping[str, Table], class_count: int, depth: int, **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)
        self.class_count, self.depth = class_count, depth

    def scores(self, conceptualizer: Conceptualizer, words: Words, matches: Matches) -> tf.Tensor:
        """[batch, classes]."""
        places, _ = list_places(conceptualizer.tables["concept_starts"], matches.entities, self.depth)
        classes = take(self.tables["classes"], take(conceptualizer.tables["concepts"], places))
        cells = tf.reshape(words.text[:, None] * (self.class_count + 1) + classes, [-1])
        counts = scatter_add(cells, tf.ones_like(cells), words.text_count * (self.class_count + 1))
        return VOTE * tf.cast(tf.reshape(counts, [-1, self.class_count + 1])[:, 1:] > 0, tf.float32)

    def subset(self, concepts: np.ndarray) -> "ClassVotes":
        """For a knowledge base of only the marked concepts."""
        return ClassVotes({"classes": self.array("classes")[concepts]}, self.class_count, self.depth)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "tables": self.table_specs(), "class_count": self.class_count, "depth": self.depth}
