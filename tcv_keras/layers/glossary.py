"""How the default classifier of version 2 tells its encoder what the names of a user's list stand for."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import narrowed
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.indexing import Words, size, take
from tcv_keras.layers.piece_layout import Written
from tcv_keras.layers.table_layers import TableLayer
from tcv_keras.text.characters import Characters, expand


@keras.saving.register_keras_serializable("tcv_keras")
class Glossary(TableLayer):
    """Writes a concept's name after its entity: "My Zephra broke" becomes "My Zephra (phone) broke"."""

    @classmethod
    def of(cls, wordings: Sequence[str]) -> "Glossary":
        """Builds a glossary from the words to write for each concept. An empty string gives a concept no gloss."""
        has_gloss = np.array(list(map(bool, wordings)))
        glosses = ["", *(f" ({wording})" for wording in wordings if wording)]
        tables = {
            "glosses": narrowed(np.cumsum(has_gloss) * has_gloss),  # Each concept has its gloss's number, or 0.
            "letters": narrowed(np.array([0, *map(ord, "".join(glosses))])),
            "letter_starts": np.cumsum([1, *map(len, glosses)], dtype=np.int32),
        }
        return cls(tables)

    def wordings(self) -> list[str]:
        letters = "".join(map(chr, self.array("letters")))
        glosses = [letters[start:end][2:-1] for start, end in itertools.pairwise(self.array("letter_starts"))]
        return [glosses[gloss] for gloss in self.array("glosses")]

    @property
    def is_empty(self) -> bool:
        return self.tables["letters"].shape[0] == 1

    def gloss(self, words: Words, concepts: tf.Tensor, written: Written) -> Written:
        """Inserts the glosses, each as part of its entity's last word, where `concepts` [tokens] has its concept."""
        points, closes = written.characters
        by_token = take(self.tables["glosses"], tf.gather(concepts, written.places_in(words)))
        by_character = tf.reshape(tf.math.unsorted_segment_max(by_token, written.last, size(points)), [-1])
        glosses = tf.maximum(by_character, 0) * (1 - tf.cast(closes, tf.int32))
        first_letter = take(self.tables["letter_starts"], glosses)
        counts = 1 + take(self.tables["letter_starts"], glosses + 1) - first_letter
        origin, place = expand(counts)
        letters = take(self.tables["letters"], tf.gather(first_letter, origin) + place - 1)
        points = tf.where(place > 0, letters, tf.gather(points, origin))
        return written.rewritten(Characters(points, tf.gather(closes, origin)), counts)

    def for_knowledge(self, old: KnowledgeBase, new: KnowledgeBase) -> "Glossary":
        """The glossary of another knowledge base. One that training left empty stays so.

        A new concept's gloss ends in its nearest ancestor that the encoder knows: "foldable" is "foldable phone".
        """
        former = dict(zip(old.concept_names, self.wordings(), strict=True))
        own = set() if self.is_empty else set(new.own_concepts.tolist())
        known = [former.get(name, "") for name in new.concept_names]
        wordings = [(known[at] or name) if at in own else "" for at, name in enumerate(new.concept_names)]
        for start, end in itertools.pairwise(new.concept_starts[1:].tolist()):
            nearest = new.concepts[start]
            ancestor = next((known[above] for above in new.concepts[start + 1 : end] if known[above]), None)
            if nearest in own and ancestor and not known[nearest]:
                wordings[nearest] = f"{new.concept_names[nearest]} {ancestor}"
        return Glossary.of(wordings)

    def subset(self, concepts: np.ndarray) -> "Glossary":
        """A copy for a knowledge base that keeps only the marked concepts."""
        return Glossary(self.arrays() | {"glosses": self.array("glosses")[concepts]})

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "tables": self.table_specs()}
