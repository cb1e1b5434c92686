"""One model trained and scored on one split."""

import dataclasses
import logging
import time
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.encoders.states import cached_states
from tcv_keras.inference.predictor import Scored, Scorer
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.models.task import Classes
from tcv_keras.plan import Recipe
from tcv_keras.report.baseline import score_baseline
from tcv_keras.runs.held_out import HeldOut
from tcv_keras.training.dispatch import train_model
from tcv_keras.training.outcome import Outcome
from tcv_keras.training.progress import TrainingProgress

_LOG = logging.getLogger(__name__)
_CHECKED_CHARACTERS = 50_000  # The report checks the labels of training texts that have this many in all.


@dataclasses.dataclass(frozen=True)
class Trial:
    """`result` has the `dev`, `test`, `baseline` and `knowledge` metrics, `history` and `details`, as far as known."""

    model: TextModel
    result: dict[str, Any]
    held_out: HeldOut | None


def run_trial(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, progress: TrainingProgress, ships: bool = False
) -> Trial:
    """The model of a trial that `ships` goes on to learn the rows that were held out of the user's data."""
    seconds, cpu_seconds = -time.monotonic(), -time.process_time()
    outcome = train_model(split, knowledge, recipe, progress)
    seconds, cpu_seconds = seconds + time.monotonic(), cpu_seconds + time.process_time()
    learns_rest = ships and split.learns_test
    model, held_out = outcome.model, None
    result: dict[str, Any] = {"seed": recipe.seed, "history": outcome.history, "rows": {"train": len(split.train)}}
    if model.task.main_metric:
        scores, held_out = _scored(outcome, split, learns_rest)
        learned = len(split.train) + int(held_out.is_learned.sum())
        result |= scores | {"rows": {part: len(getattr(split, part)) for part in ("train", "dev", "test")}}
        result["learned_rows"] = learned
    if learns_rest and outcome.learn_rest:
        _LOG.info("Scored. The model now learns the held-out rows too.")
        seconds, cpu_seconds = seconds - time.monotonic(), cpu_seconds - time.process_time()
        model = outcome.learn_rest()
        seconds, cpu_seconds = seconds + time.monotonic(), cpu_seconds + time.process_time()
    costs = {"training_seconds": round(seconds, 1), "training_cpu_seconds": round(cpu_seconds, 1)}
    return Trial(model, result | costs, held_out)


def _scored(outcome: Outcome, split: Split, learns_rest: bool) -> tuple[dict[str, Any], HeldOut]:
    model, task = outcome.model, outcome.model.task
    stride = 1 + sum(map(len, split.train.texts)) // _CHECKED_CHARACTERS
    checked = split.train.take(range(0, len(split.train), stride) if isinstance(task, Classes) and split.test else ())
    scorer, dev, test = score_outcome(outcome, split, checked)
    learns_dev = outcome.has_learned_dev or (learns_rest and split.dev_is_cut)
    held_out = dataclasses.replace(
        HeldOut.of(split.dev, dev.outputs, dev.familiarity, is_test=False, is_learned=learns_dev),
        accuracy_without_encoder=outcome.accuracy_without_encoder,
    ).joined(HeldOut.of(split.test, test.outputs, test.familiarity, is_test=True, is_learned=learns_rest))
    scores: dict[str, Any] = {"dev": dev.metrics()} if split.dev else {}
    if not split.test:
        return scores, held_out
    scores |= {"test": test.metrics(), "details": test.details(scorer)}
    if isinstance(task, Classes):
        scores["details"]["suspects"] = [*test.suspects(), *scorer(checked).suspects()]
        scores["baseline"] = score_baseline(split, task.labels, task.multi_label)
    else:
        scores["baseline"] = score_baseline(split)
    if model.conceptualizer.concept_count:
        scores["knowledge"] = scorer.worth_of_knowledge(test)
    return scores, held_out


def score_outcome(outcome: Outcome, split: Split, *more: Examples) -> tuple[Scorer, Scored, Scored]:
    """A scorer that is ready for `more` examples, and the answers to the development and test rows."""
    model, answers = outcome.model, outcome.dev_answers
    parts = [split.test, *more] if answers else [split.dev, split.test, *more]
    # The empty text is what the model is asked when a part has no rows.
    scorer = Scorer(model, cached_states(model.encoder, ["", *(text for part in parts for text in part.all_texts)]))
    if answers is None:
        return scorer, scorer(split.dev), scorer(split.test)
    dev = Scored(model, split.dev, model.task.truth(split.dev), answers["probabilities"], answers["familiarity"])
    return scorer, dev, scorer(split.test)
