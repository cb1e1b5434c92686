"""One model trained and scored on one split."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import keras

from tcv_keras.data.splits import Split
from tcv_keras.knowledge.sources import shuffled
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.text_model import TextModel
from tcv_keras.training import building, heads
from tcv_keras.training.baseline import score_baseline
from tcv_keras.training.ccrcnn import train_ccrcnn
from tcv_keras.training.distilling import teach
from tcv_keras.training.journal import Epoch, Journal, log_epoch
from tcv_keras.training.recipes import Recipe
from tcv_keras.training.scoring import score_parts
from tcv_keras.training.text_vectors import train_text_vectors
from tcv_keras.vectors.encoders import recalling

_HEADS = {"classes": heads.train_document_head, "pairs": heads.train_relatedness_head}


@contextlib.contextmanager
def trained(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> Iterator[tuple[TextModel, list[Epoch]]]:
    """Yields the model and its history. Within the block, a frozen encoder reads the split from its cache."""
    if recipe.shuffle_kb:
        knowledge = shuffled(knowledge, recipe.seed)

    def train_teacher(settings: Recipe, own: KnowledgeBase) -> TextModel:
        return train_model(split, own, settings, Journal(journal.folder and journal.folder / "teacher", log_epoch))[0]

    lessons = teach(split, knowledge, recipe, train_teacher) if recipe.teacher else None
    encoder = building.encoder(recipe)
    parts = (lessons.examples if lessons else split.train, split.dev, split.test)
    with recalling(encoder, (text for part in parts for text in part.all_texts)):
        keras.utils.set_random_seed(recipe.seed)
        if recipe.model == "ccrcnn":
            yield train_ccrcnn(split, knowledge, recipe, journal, encoder, lessons)
            return
        texts = list(dict.fromkeys(parts[0].all_texts)) if split.train.kind == "pairs" else parts[0].texts
        backbone = train_text_vectors(texts, knowledge, recipe, journal, encoder)
        # Anew, so that the head starts alike whether or not the vectors were resumed.
        keras.utils.set_random_seed(recipe.seed)
        train_head = _HEADS.get(split.train.kind)
        yield train_head(backbone, split, recipe, journal, lessons) if train_head else (backbone, [])


def train_model(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> tuple[TextModel, list[Epoch]]:
    with trained(split, knowledge, recipe, journal) as result:
        return result


def run_trial(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> tuple[TextModel, dict[str, Any]]:
    """The model, and its `dev`, `test` and `baseline` metrics, `history` and `details`, as far as they exist."""
    start, cpu_start = time.monotonic(), time.process_time()
    with trained(split, knowledge, recipe, journal) as (model, history):
        result: dict[str, Any] = {
            "seed": recipe.seed,
            "rows": {name: len(getattr(split, name)) for name in ("train", "dev", "test")},
            "training_seconds": round(time.monotonic() - start, 1),
            "training_cpu_seconds": round(time.process_time() - cpu_start, 1),
            "history": history,
        }
        if split.train.kind == "unlabelled":
            return model, result | {"rows": {"train": len(split.train)}}
        dev, test = score_parts(model, split.dev, split.test)
    labelling = (model.labels, model.multi_label) if isinstance(model, Classifier) else ((), False)
    scores = {"dev": dev.metrics(), "test": test.metrics(), "baseline": score_baseline(split, *labelling)}
    return model, result | scores | {"details": test.details()}
