"""One model trained and scored on one split."""

import dataclasses
import logging
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.splits import Split
from tcv_keras.errors import InputError
from tcv_keras.export.run_files import shipped_engine
from tcv_keras.inference.declining import threshold_table
from tcv_keras.inference.engine import Engine, Scored
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.sources import shuffled
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.settings import Supervised
from tcv_keras.report.baseline import score_baseline
from tcv_keras.report.details import details, suspects
from tcv_keras.report.worth import worth_of_sources
from tcv_keras.runs.run import Run
from tcv_keras.scoring.task import Classes, Task, task_of
from tcv_keras.training import ccrcnn
from tcv_keras.training.distilling import teach
from tcv_keras.training.encoder import tuning
from tcv_keras.training.progress import Outcome, TrainingProgress, log_epoch
from tcv_keras.training.tcv import training as tcv

_LOG = logging.getLogger(__name__)
_TRAINERS: dict[str, Callable[..., Outcome]] = {"encoder": tuning.train, "ccrcnn": ccrcnn.train, "tcv": tcv.train}


def train_model(
    plan: Plan[Any], split: Split, knowledge: KnowledgeBase, progress: TrainingProgress | None = None
) -> Outcome:
    """Has the plan's family train a model."""
    settings, progress, taught = plan.settings, progress or TrainingProgress(), None
    if plan.knowledge.shuffle_kb:
        knowledge = shuffled(knowledge, settings.seed)
    if isinstance(settings, Supervised) and settings.teacher:
        teacher = _teacher(Run(settings.teacher), split, progress, may_know_dev=plan.family.is_taught_last)
        taught = teach(teacher, split, knowledge, settings.augmentations, plan.splitting.split_seed)
    keras.utils.set_random_seed(settings.seed)
    return _TRAINERS[plan.family.name](plan, split, knowledge, progress, taught)


def _teacher(run: Run, split: Split, progress: TrainingProgress, may_know_dev: bool) -> TextModel:
    """The run's model or, if that has learned held-out texts of this split, one like it that has not.

    Its lessons would pass on the labels of the texts that the student's scores and thresholds rest on.
    """
    teacher = run.load_model()
    if teacher.task != task_of(split):
        raise InputError(
            f"{run.folder} was trained for other labels than this data has: {teacher.task}. Train one on this data."
        )
    learned, held_out = (
        (split.train.joined(split.dev), split.test) if may_know_dev else (split.train, split.dev.joined(split.test))
    )
    if not (run.has_learned(held_out) & ~held_out.repeats(learned.repeat_keys())).any():
        return teacher
    _LOG.info("%s has seen held-out texts of this split, so a teacher with its settings is trained first.", run.folder)
    split = dataclasses.replace(
        split, unlabelled=(), dev_is_cut=split.dev_is_cut and may_know_dev, test_is_checked=False
    )
    # The knowledge base inside the teacher is the one that it had, shuffled already if it was a control.
    plan = Plan.from_config(run.config, split.train.kind).changed(teacher="", shuffle_kb=False)
    own = TrainingProgress(progress.folder and progress.folder / "teacher", log_epoch)
    retrained = train_model(plan, split, teacher.conceptualizer.knowledge(), own).model
    _LOG.info("That teacher is ready, and the student follows.")
    return retrained


@dataclasses.dataclass(frozen=True)
class Trial:
    """`result` has the `dev`, `test`, `baseline` and `knowledge` metrics, `history` and `details`, as far as known.

    A model that ships has the `engine` that is to answer for it.
    """

    model: TextModel
    engine: Engine | None
    result: dict[str, Any]
    held_out: HeldOut | None


def run_trial(
    plan: Plan[Any], split: Split, knowledge: KnowledgeBase, progress: TrainingProgress, ships: bool = False
) -> Trial:
    """Trains and scores a model. If it `ships`, it then learns the rows that were held out of the user's data."""
    start = _clocks()
    outcome = train_model(plan, split, knowledge, progress)
    spent, learns_rest = _clocks() - start, ships and split.learns_test
    model, engine, held_out = outcome.model, None, None
    result = {"seed": plan.settings.seed, "history": outcome.history, "rows": {"train": len(split.train)}}
    if model.task.main_metric:
        engine = shipped_engine(model, split.dev or split.train)
        dev, test = score_outcome(outcome, split, engine)
        held_out = _record(outcome, split, dev, test, learns_rest)
        result |= _figures(model.task, split, dev, test)
        if ships and split.test:
            result["details"] = found = details(Predictor(model), test)
            if isinstance(model.task, Classes):
                found["suspects"] = suspects(engine, split.train, dev)
                found["thresholds"] = threshold_table(model.task, held_out)
        if outcome.without_sources and split.test:
            result["knowledge"] = worth_of_sources(test, outcome.without_sources(split.test.texts), model.multi_label)
        result["learned_rows"] = (
            len(split.train) + int(held_out.is_learned.sum()) - split.test_is_checked * len(split.test)
        )
    if learns_rest and outcome.learn_rest:
        _LOG.info("Scored. The model now learns the held-out rows too.")
        start = _clocks()
        model, engine = outcome.learn_rest(), None
        spent += _clocks() - start
    result["training_seconds"], result["training_cpu_seconds"] = spent.round(1).tolist()
    return Trial(model, engine or shipped_engine(model, split.dev or split.train) if ships else None, result, held_out)


def score_outcome(outcome: Outcome, split: Split, engine: Engine) -> tuple[Scored, Scored]:
    """The answers to the development rows and to the test rows, from before the model learned either."""

    def scored(rows: Examples, answers: dict[str, np.ndarray] | None) -> Scored:
        if answers is None:
            return engine.score(rows)
        return Scored(engine.task, rows, answers["probabilities"], answers["familiarity"])

    return scored(split.dev, outcome.dev_answers), scored(split.test, outcome.test_answers)


def _clocks() -> np.ndarray:
    return np.array([time.monotonic(), time.process_time()])


def _record(outcome: Outcome, split: Split, dev: Scored, test: Scored, learns_rest: bool) -> HeldOut:
    learns_dev = outcome.has_learned_dev or (learns_rest and split.dev_is_cut)
    record = HeldOut.of(split.dev, dev.outputs, dev.familiarity, is_test=False, is_learned=learns_dev)
    learns_test = learns_rest or split.test_is_checked
    record = record.joined(HeldOut.of(split.test, test.outputs, test.familiarity, is_test=True, is_learned=learns_test))
    return dataclasses.replace(
        record, accuracy_without_encoder=outcome.accuracy_without_encoder, test_is_checked=split.test_is_checked
    )


def _figures(task: Task, split: Split, dev: Scored, test: Scored) -> dict[str, Any]:
    figures: dict[str, Any] = {"rows": {part: len(getattr(split, part)) for part in ("train", "dev", "test")}}
    if split.dev:
        figures["dev"] = dev.metrics()
    if split.test:
        classes = (task.labels, task.multi_label) if isinstance(task, Classes) else ()
        figures |= {"test": test.metrics(), "baseline": score_baseline(split, *classes)}
    return figures
