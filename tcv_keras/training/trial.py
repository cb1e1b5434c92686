"""One model trained and scored on one split."""

import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tcv_keras.data.splits import Split
from tcv_keras.knowledge.sources import shuffled
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.text_model import TextModel
from tcv_keras.training import board, heads
from tcv_keras.training.baseline import score_baseline
from tcv_keras.training.ccrcnn import train_ccrcnn
from tcv_keras.training.fitting import Epoch, Journal
from tcv_keras.training.recipes import Recipe
from tcv_keras.training.scoring import score
from tcv_keras.training.text_vectors import train_text_vectors

_PROJECTED_CONCEPTS = 3000


def train_model(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> tuple[TextModel, list[Epoch]]:
    keras.utils.set_random_seed(recipe.seed)
    if recipe.shuffle_kb:
        knowledge = shuffled(knowledge, recipe.seed)
    if recipe.model == "ccrcnn":
        return train_ccrcnn(split, knowledge, recipe, journal)
    train = split.train
    texts = list(dict.fromkeys(train.all_texts)) if train.kind == "pairs" else train.texts
    backbone = train_text_vectors(texts, knowledge, recipe, journal)
    if train.kind == "unlabelled":
        return backbone, []
    # Anew, so that the head starts alike whether or not the vectors were resumed.
    keras.utils.set_random_seed(recipe.seed)
    train_head = heads.train_relatedness_head if train.kind == "pairs" else heads.train_document_head
    return train_head(backbone, split, recipe, journal)


def run_trial(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> tuple[TextModel, dict[str, Any]]:
    """The model, and its `dev`, `test` and `baseline` metrics, `history` and `details`, as far as they exist."""
    start = time.monotonic()
    model, history = train_model(split, knowledge, recipe, journal)
    result: dict[str, Any] = {
        "seed": recipe.seed,
        "rows": {name: len(getattr(split, name)) for name in ("train", "dev", "test")},
        "training_seconds": round(time.monotonic() - start, 1),
        "history": history,
    }
    if split.train.kind == "unlabelled":
        return model, result | {"rows": {"train": len(split.train)}}
    test = score(model, split.test)
    labelling = (model.labels, model.multi_label) if isinstance(model, Classifier) else ((), False)
    scores = {
        "dev": score(model, split.dev).metrics(),
        "test": test.metrics(),
        "baseline": score_baseline(split, *labelling),
    }
    return model, result | scores | {"details": test.details()}


def project_concepts(model: TextModel, folder: Path) -> None:
    """Writes the vectors of the concepts with the most members for TensorBoard's projector."""
    knowledge = model.conceptualizer.knowledge()
    backbone = getattr(model, "backbone", model)
    if isinstance(model, CCRCNN) and model.concept_vectors is not None:
        ids, vectors = np.arange(knowledge.concept_count + 1), model.concept_vectors.array("vectors")
    elif hasattr(backbone, "pool"):
        ids, vectors = backbone.pool.units.concept_ids(), backbone.pool.array("vectors")
    else:
        return
    members = (
        np.bincount(knowledge.concepts, minlength=knowledge.concept_count + 1)[ids] * (ids > 0) * vectors.any(axis=1)
    )
    rows = np.argsort(-members, kind="stable")[: min(_PROJECTED_CONCEPTS, np.count_nonzero(members))]
    if len(rows):
        board.write_projector(folder, [knowledge.concept_names[concept] for concept in ids[rows]], vectors[rows])
