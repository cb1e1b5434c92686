"""Released functions that the package itself no longer uses. `moved` keeps them under their released names."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tcv_keras.data.splits import Split
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.training.dispatch import train_model
from tcv_keras.training.ngrams import LinearTrainer
from tcv_keras.training.progress import Epoch, TrainingProgress


@contextlib.contextmanager
def trained(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: TrainingProgress
) -> Iterator[tuple[TextModel, list[Epoch]]]:
    yield train_model(split, knowledge, recipe, journal)


def fit_ngrams(model: CCRCNN, texts: Sequence[str], targets: np.ndarray, weights: np.ndarray) -> UnitPool:
    return LinearTrainer(model.conceptualizer, model.multi_label, characters=False).fit(texts, targets, weights)[
        "ngrams"
    ]
