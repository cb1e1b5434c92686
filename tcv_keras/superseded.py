"""Released functions that the package itself no longer uses. `moved` keeps them under their released names."""

import contextlib
from collections.abc import Iterator

from tcv_keras.data.splits import Split
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.training.dispatch import train_model
from tcv_keras.training.progress import Epoch, TrainingProgress


@contextlib.contextmanager
def trained(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: TrainingProgress
) -> Iterator[tuple[TextModel, list[Epoch]]]:
    yield train_model(split, knowledge, recipe, journal)
