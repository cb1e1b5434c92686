"""Has a teacher answer the training texts, altered copies of them, and any unlabelled file."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tcv_keras.data.augmenting import Augmenter
from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.errors import InputError
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.models.entities import find_entities
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.task import task_of
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.runs import run_folder
from tcv_keras.runs.loading import load_run_model
from tcv_keras.text.batching import batches
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.training.unlabelled import unlabelled_rows
from tcv_keras.vectors.states import cached_states

_LOG = logging.getLogger(__name__)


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
    answer = OverTexts(teacher.conceptualizer, supply.to_function(teacher.answer), len(columns))
    answers = answer(*columns, progress="Teaching")
    examples = Examples(columns[0], texts_b=columns[1] if columns[1:] else None)
    return TeacherAnswers(examples, answers[teacher.main_output], [text for row in kept for text in row])


def _altered(texts: Sequence[str], knowledge: KnowledgeBase, recipe: Recipe) -> list[str]:
    conceptualizer = Conceptualizer(knowledge)
    find = OverTexts(conceptualizer, lambda words: find_entities(conceptualizer, words))
    entities: list[list[tuple[str, int]]] = []
    for batch in batches(texts):
        found, first = find.batch(batch), len(entities)
        entities += [[] for _ in batch]
        for text, tokens, concept in zip(found["in"], found["words"], found["sense"], strict=True):
            entities[first + text].append((tokens.decode(), concept))
    # By the split's seed, so that runs over several seeds share one set of cached encoder states.
    augmenter = Augmenter(knowledge, texts, recipe.split_seed)
    return [augmenter.alter(*row) for _ in range(recipe.augmentations) for row in zip(texts, entities, strict=True)]
