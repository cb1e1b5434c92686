"""One model trained and scored on one split."""

import time
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.evaluation.baseline import score_baseline
from tcv_keras.evaluation.scoring import score_parts
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.task import Classes
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.training.dispatch import train_model
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.vectors.states import cached_states

_CHECKED_CHARACTERS = 50_000  # Of the training texts whose labels the report checks.


def run_trial(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: TrainingProgress
) -> tuple[TextModel, dict[str, Any]]:
    """The model, and its `dev`, `test` and `baseline` metrics, `history` and `details`, as far as they exist."""
    start, cpu_start = time.monotonic(), time.process_time()
    model, history = train_model(split, knowledge, recipe, journal)
    result: dict[str, Any] = {
        "seed": recipe.seed,
        "rows": {name: len(getattr(split, name)) for name in ("train", "dev", "test")},
        "training_seconds": round(time.monotonic() - start, 1),
        "training_cpu_seconds": round(time.process_time() - cpu_start, 1),
        "history": history,
    }
    task = model.task
    if not task.main_metric:
        return model, result | {"rows": {"train": len(split.train)}}
    if not split.test:
        return model, result
    sampled = split.train.take(range(0, len(split.train), 1 + sum(map(len, split.train.texts)) // _CHECKED_CHARACTERS))
    dev, test, *learned = score_model(model, split, *[sampled] * isinstance(task, Classes))
    result |= {"dev": dev} if dev else {}
    if not isinstance(task, Classes):
        return model, result | {"test": test.metrics(), "baseline": score_baseline(split), "details": test.details()}
    return model, result | {
        "test": test.metrics(),
        "baseline": score_baseline(split, task.labels, task.multi_label),
        "details": test.details() | {"suspects": [row for part in (test, *learned) for row in part.suspects()]},
    }


def score_model(model: TextModel, split: Split, *more: Examples) -> tuple[Any, ...]:
    """The development metrics, from before the model learned those rows if it did; then the test part and any
    `more`, each `Scored`."""
    parts = [split.dev] * (not model.held_out) + [split.test, *more]
    with cached_states(model.encoder, (text for part in parts for text in part.all_texts)) as supply:
        scored = score_parts(model, *parts, supply=supply)
    return model.held_out["metrics"] if model.held_out else scored.pop(0).metrics(), *scored
