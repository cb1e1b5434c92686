"""Keeps the name of a thing that an update has added, or has moved to another class, from swaying an encoder."""

import itertools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import narrowed
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.indexing import Words, size, take
from tcv_keras.layers.matching import Matches
from tcv_keras.layers.piece_layout import Written
from tcv_keras.layers.table_layers import Table, TableLayer


@keras.saving.register_keras_serializable("tcv_keras")
class StandIns(TableLayer):
    """Writes other words in place of some entities' names: "My Quillon broke" becomes "My printer broke"."""

    def __init__(self, tables: Mapping[str, Table], **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)

    @classmethod
    def of(cls, knowledge: KnowledgeBase, wordings: Mapping[str, str]) -> "StandIns | None":
        """Takes the words for each entity by its name, and returns None if the knowledge base has none of those."""
        numbers = {wording: number for number, wording in enumerate(dict.fromkeys(["", *wordings.values()]))}
        targets = np.zeros(knowledge.entity_count + 1, int)
        for entity in knowledge.own_entities if wordings else ():
            targets[entity] = numbers[wordings.get(knowledge.entity_name(entity), "")]
        tables = {
            "targets": narrowed(targets),
            "letters": narrowed(np.array([0, *map(ord, "".join(numbers))])),
            "letter_starts": np.cumsum([1, *map(len, numbers)], dtype=np.int32),
        }
        return cls(tables) if targets.any() else None

    def wordings(self, knowledge: KnowledgeBase) -> dict[str, str]:
        letters, targets = "".join(map(chr, self.array("letters"))), self.array("targets")
        texts = [letters[start:end] for start, end in itertools.pairwise(self.array("letter_starts"))]
        return {knowledge.entity_name(entity): texts[targets[entity]] for entity in np.flatnonzero(targets).tolist()}

    def rewrite(self, words: Words, matches: Matches, written: Written) -> Written:
        entities, lengths = (tf.gather(each, written.places_in(words)) for each in (matches.entities, matches.lengths))
        first = tf.gather(written.first, tf.range(size(lengths)) + 1 - tf.maximum(lengths, 1))
        return written.respelt(first, take(self.tables["targets"], entities), self.tables)
