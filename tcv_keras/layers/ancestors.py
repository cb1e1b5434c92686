"""A linear model over the ancestors of the entities that a text names."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import renumbering
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, list_places, select, take
from tcv_keras.layers.matching import Matches
from tcv_keras.layers.table_layers import Composite
from tcv_keras.layers.units import UnitPool, concept_keys

# A public source gives a word the concepts of all its senses, and the rarer ones only mislead.
PUBLIC_CONCEPTS = 4


@keras.saving.register_keras_serializable("tcv_keras")
class SourceScores(Composite, keras.layers.Layer):
    """The class scores that one source of a knowledge base gives to texts.

    Args:
        source: The source's number in `KnowledgeBase.lists`.
        factor: The source's weight, which cross-validation chose.
        depth: The most concepts that any entity has.
        concepts: Each concept's scores. A concept counts once in a text, however many of its entities have it.
        name_words: The scores of words that several of a list's names have. They stand in where no whole name matches.
    """

    def __init__(
        self, source: int, factor: float, depth: int, concepts: UnitPool, name_words: UnitPool | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.source, self.factor, self.depth = source, factor, depth
        self.concepts, self.name_words = concepts, name_words
        self.built = True

    def scores(self, conceptualizer: Conceptualizer, words: Words, matches: Matches) -> tf.Tensor:
        """Gives scores [batch, classes], which are 0 for a text that names nothing of the source."""
        if not self.factor:  # TFLite's converter would turn a product with 0 into a constant without rows.
            return tf.zeros([words.text_count, self.concepts.width])
        tables, ends = conceptualizer.tables, select(matches.entities > 0)
        places, is_real = list_places(tables["concept_starts"], tf.gather(matches.entities, ends), self.depth)
        counts = tf.cast(is_real & tf.equal(take(tables["lists"], places), self.source), tf.int32)
        if not self.source:
            counts *= tf.cast(tf.cumsum(counts, 1) <= PUBLIC_CONCEPTS, tf.int32)
        keys = concept_keys(take(tables["concepts"], places) * counts)
        scores = self.concepts.pool_keys(words, keys, tf.gather(words.text, ends))
        if self.name_words is not None:
            shown = words.ids if words.hidden is None else words.ids * (1 - words.hidden)
            scores += self.name_words.pool(words._replace(ids=shown), None)
        return self.factor * scores

    def subset(self, words: np.ndarray, concepts: np.ndarray) -> "SourceScores":
        """A copy for a knowledge base that keeps only the marked words and concepts."""
        ids = renumbering(words), renumbering(concepts)
        name_words = self.name_words and self.name_words.renumbered(*ids)
        return SourceScores(self.source, self.factor, self.depth, self.concepts.renumbered(*ids), name_words)


def concept_scores(sources: Sequence[SourceScores]) -> tuple[np.ndarray, np.ndarray]:
    """The concepts that have scores, and what each adds to the classes [concepts, classes] over all the sources."""
    ids, places = np.unique(
        np.concatenate([each.concepts.units.concept_ids() for each in sources]), return_inverse=True
    )
    scores = np.zeros((len(ids), sources[0].concepts.width), np.float32)
    np.add.at(scores, places, np.concatenate([each.factor * each.concepts.array("vectors") for each in sources]))
    return ids, scores
