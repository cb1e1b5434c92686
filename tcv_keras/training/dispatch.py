"""Trains the model that a recipe and a split call for."""

import itertools

import keras

from tcv_keras.data.splits import Split
from tcv_keras.knowledge.sources import shuffled
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.models.ccrcnn.training import train_ccrcnn
from tcv_keras.models.task import Classes, Pairs, task_of
from tcv_keras.models.tcv import training
from tcv_keras.models.tcv.text_vectors import train_text_vectors
from tcv_keras.models.tuned.from_names import train_prototypes
from tcv_keras.models.tuned.training import train_cosine_ccrcnn
from tcv_keras.plan import Recipe
from tcv_keras.text.privacy import countable
from tcv_keras.training import building
from tcv_keras.training.distilling import teach
from tcv_keras.training.outcome import Outcome
from tcv_keras.training.progress import TrainingProgress, log_epoch


def train_model(split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: TrainingProgress) -> Outcome:
    if recipe.shuffle_kb:
        knowledge = shuffled(knowledge, recipe.seed)

    def train_teacher(settings: Recipe, own: KnowledgeBase) -> TextModel:
        progress = TrainingProgress(journal.folder and journal.folder / "teacher", log_epoch)
        return train_model(split, own, settings, progress).model

    lessons = teach(split, knowledge, recipe, train_teacher) if recipe.teacher else None
    encoder = building.encoder(recipe, knowledge.rule)
    keras.utils.set_random_seed(recipe.seed)
    if recipe.model == "ccrcnn" and recipe.class_cosines and encoder:
        if not split.dev:
            return Outcome(train_prototypes(split, knowledge, recipe, encoder))
        return train_cosine_ccrcnn(split, knowledge, recipe, journal, encoder, lessons)
    if recipe.model == "ccrcnn":
        return train_ccrcnn(split, knowledge, recipe, journal, encoder, lessons)
    task = task_of(split)
    texts = countable(itertools.chain(split.train.all_texts, lessons.unlabelled if lessons else ()))
    backbone = train_text_vectors(texts, knowledge, recipe, journal, encoder)
    # Anew, so that the head starts alike whether or not the vectors were resumed.
    keras.utils.set_random_seed(recipe.seed)
    if isinstance(task, Pairs):
        return training.train_relatedness_head(backbone, split, recipe, journal, lessons)
    if isinstance(task, Classes):
        return training.train_document_head(backbone, split, recipe, journal, lessons)
    return Outcome(backbone)
