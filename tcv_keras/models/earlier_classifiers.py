"""The CCRCNN classifiers as versions 1 and 2 stored them. A list reached their answers by glosses and by votes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.files import migrations
from tcv_keras.knowledge.packing import narrowed
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.class_scores import ClassCosines
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.indexing import Words, list_places, longest_list, take
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.models.base import Tensors
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.own_lists import named_classes
from tcv_keras.models.reading import Reading
from tcv_keras.models.tuned import NgramClassifier
from tcv_keras.text.characters import sum_by

_VOTE = 2.4  # A vote adds this to a class's logit, before calibration.


@keras.saving.register_keras_serializable("tcv_keras")
class ClassVotes(TableLayer):
    """A class gets one vote from a text that names anything below it in the taxonomy.

    The table `classes` has each concept's class, counted from 1, or 0. An entity has at most `depth` concepts.
    """

    def __init__(self, tables: Mapping[str, Table], class_count: int, depth: int, **kwargs: Any) -> None:
        super().__init__(tables, **kwargs)
        self.class_count, self.depth = class_count, depth

    @classmethod
    def of(cls, knowledge: KnowledgeBase, labels: Sequence[str]) -> "ClassVotes":
        classes = narrowed(named_classes(knowledge, labels))
        return cls({"classes": classes}, len(labels), longest_list(knowledge.concept_starts))

    def scores(self, conceptualizer: Conceptualizer, reading: Reading) -> tf.Tensor:
        """The votes [batch, classes] that each text gives to each class."""
        words = reading.words
        places, _ = list_places(conceptualizer.tables["concept_starts"], reading.matches.entities, self.depth)
        classes = take(self.tables["classes"], take(conceptualizer.tables["concepts"], places))
        cells = tf.reshape(words.text[:, None] * (self.class_count + 1) + classes, [-1])
        counts = sum_by(cells, tf.ones_like(cells), words.text_count * (self.class_count + 1))
        return _VOTE * tf.cast(tf.reshape(counts, [-1, self.class_count + 1])[:, 1:] > 0, tf.float32)

    def subset(self, concepts: np.ndarray) -> "ClassVotes":
        return ClassVotes({"classes": self.array("classes")[concepts]}, self.class_count, self.depth)


@keras.saving.register_keras_serializable("tcv_keras", "CCRCNN")
class VotingCCRCNN(CCRCNN):
    """A `CCRCNN` that may have a `glossary` for its encoder, and `votes` as a last source of scores."""

    def __init__(
        self, *arguments: Any, glossary: Glossary | None = None, votes: ClassVotes | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*arguments, further_sources=int(votes is not None), **kwargs)
        self.glossary, self.votes = glossary, votes

    def reading(self, words: Words) -> Reading:
        reading = super().reading(words)
        if self.glossary is not None and words.reading is None:
            reading.written = self.glossary.gloss(reading.words, reading.top_concepts(), reading.written)
        return reading

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        words = self.read_once(words)
        scores, informed = super().scores(words, training)
        if self.votes is not None:
            scores = tf.concat([scores, self.votes.scores(self.conceptualizer, words.reading)[None]], 0)
        return scores, informed

    def list_layers(self, new: KnowledgeBase) -> dict[str, Any]:
        """The `glossary` and `votes` for another knowledge base."""
        glossary = self.glossary and self.glossary.for_knowledge(self.conceptualizer.knowledge(), new)
        return {"glossary": glossary, "votes": self.votes and ClassVotes.of(new, self.labels)}

    def subset(self, words: np.ndarray) -> Self:
        concepts = self.conceptualizer.knowledge().subset(words)[1]
        glossary, votes = (layer and layer.subset(concepts) for layer in (self.glossary, self.votes))
        return super().subset(words).replace(glossary=glossary, votes=votes)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"glossary": self.glossary, "votes": self.votes}


@keras.saving.register_keras_serializable("tcv_keras")
class CosineCCRCNN(VotingCCRCNN):
    """The default classifier of version 0.2.0, which maps strings [batch] to probabilities [batch, classes].

    A class's logit is its cosine with the encoder's vector of the text, plus CCRCNN's logit.

    Args:
        arguments, kwargs: Those of `CCRCNN`, with an `Encoder` as `word_vectors`.
        linear_factor: Calibrates the linear part for when it answers alone, in a file too small for the encoder.

    >>> model = tcv_keras.load("runs/from-0.2.0").keras_model
    >>> model(tf.constant(["My Vellix is not working."])).shape
    TensorShape([1, 5])
    """

    def __init__(self, *arguments: Any, linear_factor: float | None = None, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        self.cosines = ClassCosines(len(self.labels), self.word_vectors.width)
        self.linear_factor = linear_factor

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config(migrations.cosine_ccrcnn_config(dict(config)))

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        return self.cosines(features["states"][:, 0]) + super().logits(features, training)

    def vector(self, words: Words) -> tf.Tensor:
        return self.cosines.centred(self.reading(words).states(self.word_vectors)[:, 0])

    def lighter(self) -> NgramClassifier | None:
        if self.ngrams is None or self.linear_factor is None:
            return None
        parts = self.conceptualizer, self.ngrams, self.characters, self.speller
        lighter = NgramClassifier(*parts, self.labels, self.multi_label)
        lighter.calibration.factors.assign([self.linear_factor])
        return lighter

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"linear_factor": self.linear_factor}
