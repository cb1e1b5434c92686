"""Has a teacher answer the training texts, altered copies of them, and any unlabelled texts."""

import dataclasses
import functools
import logging
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.inference.entities import find_entities
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.packing import owners_of, starts_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.models.base import TextModel
from tcv_keras.text.batching import batches

_LOG = logging.getLogger(__name__)
_TEACHER_SHARE = 0.5  # Where a row has a true answer, the teacher's answer is this share of its target.
_SWAP, _DROP, _SPLICE = 0.25, 0.1, 0.3  # These are the chances for an entity, for a word and for a text.
_SIBLINGS = 30


@dataclasses.dataclass(frozen=True)
class TeacherAnswers:
    """The training rows and then further ones, with the teacher's probabilities or score for each.

    `unlabelled` are those of the further texts that people wrote. The others are altered copies.
    """

    examples: Examples
    answers: np.ndarray
    unlabelled: Sequence[str] = ()

    def targets(self, truth: np.ndarray) -> np.ndarray:
        """The answers, moved towards the `truth` of the training rows."""
        mixed = _TEACHER_SHARE * self.answers[: len(truth)] + (1 - _TEACHER_SHARE) * truth
        return np.concatenate([mixed, self.answers[len(truth) :]]).astype(np.float32)


def teach(teacher: TextModel, split: Split, knowledge: KnowledgeBase, copies: int, seed: int) -> TeacherAnswers:
    columns = [
        [*column, *_augmented_texts(column, knowledge, copies, seed), *(row[place] for row in split.unlabelled)]
        for place, column in enumerate(split.train.text_columns)
    ]
    _LOG.info("The teacher answers %s rows, of which %s are labelled.", f"{len(columns[0]):,}", f"{len(split.train):,}")
    answers = Predictor(teacher).outputs(*columns, progress="Teaching")
    examples = Examples(columns[0], texts_b=columns[1] if columns[1:] else None)
    return TeacherAnswers(examples, answers, [text for row in split.unlabelled for text in row])


def _augmented_texts(texts: Sequence[str], knowledge: KnowledgeBase, copies: int, seed: int) -> list[str]:
    conceptualizer = Conceptualizer(knowledge)
    find = BatchRunner(conceptualizer, lambda words: find_entities(conceptualizer, words))
    entities: list[list[tuple[str, int]]] = []
    for batch in batches(texts):
        found, first = find.batch(batch), len(entities)
        entities += [[] for _ in batch]
        for text, tokens, concept in zip(found["in"], found["words"], found["sense"], strict=True):
            entities[first + text].append((tokens.decode(), concept))
    augmenter = Augmenter(knowledge, texts, seed)
    return [augmenter.alter(*row) for _ in range(copies) for row in zip(texts, entities, strict=True)]


class Augmenter:
    """Swaps entities for siblings under their concept, drops words, and gives some texts the end of another."""

    def __init__(self, knowledge: KnowledgeBase, texts: Sequence[str], seed: int) -> None:
        self._knowledge, self._texts, self._rng = knowledge, texts, np.random.default_rng(seed)
        self._rows = np.lexsort((-knowledge.entity_given_concept, knowledge.concepts))
        self._starts = starts_of(knowledge.concepts, knowledge.concept_count + 1)
        self._owners = owners_of(knowledge.concept_starts)
        self._name = functools.cache(knowledge.entity_name)

    def alter(self, text: str, entities: Iterable[tuple[str, int]]) -> str:
        """`entities` are the text's entities: their tokens with spaces between, and their concept there."""
        for tokens, concept in entities:
            if self._rng.random() < _SWAP:
                text = self.swap(text, tokens, concept)
        words = text.split()
        if self._rng.random() < _SPLICE:
            other, share = self._texts[int(self._rng.integers(len(self._texts)))].split(), self._rng.uniform(0.3, 0.7)
            words = words[: round(share * len(words))] + other[round(share * len(other)) :]
        return " ".join(word for word in words if self._rng.random() >= _DROP)

    def swap(self, text: str, tokens: str, concept: int) -> str:
        """Draws the sibling by P(e|c), among the concept's most typical members."""
        members = self._rows[self._starts[concept] : self._starts[concept + 1]][:_SIBLINGS]
        rows = [row for row in members if self._name(self._owners[row]) != tokens]
        if not rows:
            return text
        weights = self._knowledge.entity_given_concept[rows].astype(float)
        sibling = self._name(self._owners[self._rng.choice(rows, p=weights / weights.sum())])
        pattern = r"(?i)\b" + r"\W*".join(map(re.escape, tokens.split())) + r"\b"
        return re.sub(pattern, lambda found: sibling.title() if found[0].istitle() else sibling, text, count=1)
