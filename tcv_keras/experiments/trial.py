"""One model trained and scored on one split."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.evaluation.baseline import score_baseline
from tcv_keras.evaluation.scoring import Scored, Scorer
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
    """The model, and its `dev`, `test`, `baseline` and `knowledge` metrics, `history` and `details`, if it has them."""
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
    is_classifier = isinstance(task, Classes)
    sampled = split.train.take(range(0, len(split.train), 1 + sum(map(len, split.train.texts)) // _CHECKED_CHARACTERS))
    with _scorer(model, split, *[sampled] * is_classifier) as scorer:
        dev, test = _dev_metrics(model, split, scorer), scorer(split.test)
        details = test.details(scorer)
        if is_classifier:
            details["suspects"] = [*test.suspects(), *scorer(sampled).suspects()]
        if knowledge.concept_count:
            result["knowledge"] = scorer.worth_of_knowledge(test)
    result |= {"dev": dev} if dev else {}
    baseline = (
        score_baseline(split, task.labels, task.multi_label) if isinstance(task, Classes) else score_baseline(split)
    )
    return model, result | {"test": test.metrics(), "baseline": baseline, "details": details}


def score_model(model: TextModel, split: Split) -> tuple[Any, Scored]:
    """The development metrics, and the test part scored."""
    with _scorer(model, split) as scorer:
        return _dev_metrics(model, split, scorer), scorer(split.test)


@contextlib.contextmanager
def _scorer(model: TextModel, split: Split, *more: Examples) -> Iterator[Scorer]:
    parts = [split.dev] * (not model.held_out) + [split.test, *more]
    with cached_states(model.encoder, (text for part in parts for text in part.all_texts)) as supply:
        yield Scorer(model, supply)


def _dev_metrics(model: TextModel, split: Split, scorer: Scorer) -> Any:
    """From before the model learned those rows, if it did."""
    return model.held_out["metrics"] if model.held_out else scorer(split.dev).metrics()
