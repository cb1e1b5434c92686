"""Has a teacher answer the training texts, altered copies of them, and any unlabelled file."""

import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.encoders.states import cached_states
from tcv_keras.errors import InputError
from tcv_keras.inference.entities import find_entities
from tcv_keras.knowledge.packing import owners_of, starts_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.models.base import TextModel
from tcv_keras.models.task import task_of
from tcv_keras.plan import Recipe
from tcv_keras.runs import run as run_folder
from tcv_keras.runs.loading import load_run_model
from tcv_keras.text.batching import batches
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.training.unlabelled import unlabelled_rows

_LOG = logging.getLogger(__name__)

_SWAP, _DROP, _SPLICE = 0.25, 0.1, 0.3  # The chances for an entity, for a word and for a text.
_SIBLINGS = 30


def teach(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, train: Callable[[Recipe, KnowledgeBase], TextModel]
) -> TeacherAnswers:
    """`train` trains a recipe on this split, for when the teacher itself has seen some of its test texts."""
    run = Path(recipe.teacher).expanduser()
    teacher = load_run_model(run)
    if teacher.task != task_of(split):
        raise InputError(
            f"{run} was trained for other labels than this data has: {teacher.task}. Train a teacher on this data."
        )
    leaked = np.setdiff1d(run_folder.fingerprints(split.test), run_folder.fingerprints(split.train, split.dev))
    if np.isin(leaked, run_folder.read_seen(run)).any():
        _LOG.info("%s has seen test texts of this split, so a teacher with its settings is trained first.", run)
        settings = run_folder.read_run(run, run_folder.CONFIG)["settings"]
        # The knowledge base inside the teacher is the one that it had, shuffled already if it was a control.
        again = dataclasses.replace(Recipe.from_json(settings), teacher="", unlabelled="", shuffle_kb=False)
        teacher = train(again, teacher.conceptualizer.knowledge())

    own = split.train.text_columns
    columns = [[*column, *_altered(column, knowledge, recipe)] for column in own]
    kept = unlabelled_rows(recipe.unlabelled, split) if recipe.unlabelled else []
    for place, column in enumerate(columns):
        column += [row[place] for row in kept]
    _LOG.info("The teacher answers %s rows, of which %s are labelled.", f"{len(columns[0]):,}", f"{len(own[0]):,}")
    supply = cached_states(teacher.encoder, [text for column in columns for text in column])
    answer = BatchRunner(teacher.conceptualizer, supply.to_function(teacher.answer), len(columns))
    answers = answer(*columns, progress="Teaching")
    examples = Examples(columns[0], texts_b=columns[1] if columns[1:] else None)
    return TeacherAnswers(examples, answers[teacher.main_output], [text for row in kept for text in row])


def _altered(texts: Sequence[str], knowledge: KnowledgeBase, recipe: Recipe) -> list[str]:
    conceptualizer = Conceptualizer(knowledge)
    find = BatchRunner(conceptualizer, lambda words: find_entities(conceptualizer, words))
    entities: list[list[tuple[str, int]]] = []
    for batch in batches(texts):
        found, first = find.batch(batch), len(entities)
        entities += [[] for _ in batch]
        for text, tokens, concept in zip(found["in"], found["words"], found["sense"], strict=True):
            entities[first + text].append((tokens.decode(), concept))
    # By the split's seed, so that runs over several seeds share one set of cached encoder states.
    augmenter = Augmenter(knowledge, texts, recipe.split_seed)
    return [augmenter.alter(*row) for _ in range(recipe.augmentations) for row in zip(texts, entities, strict=True)]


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
