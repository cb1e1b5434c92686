"""A whole run: from a data set and a plan to a finished run folder."""

import dataclasses
import functools
import importlib.metadata
import json
import logging
import platform
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.audit import audit
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import Split
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.errors import InputError
from tcv_keras.export.run_files import save_model
from tcv_keras.files.cache import content_digest
from tcv_keras.files.writing import write_json
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import Trial, run_trial, train_model
from tcv_keras.knowledge.sources import compiled_concepts, source_checksums, source_names
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.plan.planner import Plan
from tcv_keras.report.answers import write_answers
from tcv_keras.report.board import Board, project_concepts
from tcv_keras.report.coverage import measure_coverage
from tcv_keras.report.page import write_report
from tcv_keras.report.worth import with_source_names
from tcv_keras.runs.draft import Draft, drafting, drop_working_files, free_folder, identity
from tcv_keras.runs.run import ANSWERS, MODEL, PROGRESS
from tcv_keras.training import devices
from tcv_keras.training.progress import Epoch, TrainingProgress, log_epoch
from tcv_keras.version import __version__

_LOG = logging.getLogger(__name__)
_LIBRARIES = ("tensorflow", "tensorflow-text", "keras", "numpy", "scikit-learn")
_COSTS = ("rows", "training_seconds", "training_cpu_seconds")
_SCORED_PARTS = ("test", "dev", "baseline")


def train_run(source: Source, dataset: Dataset, plan: Plan[Any], out: Path | None, overwrite: bool) -> Path | None:
    """Trains every fold and seed, resuming where an interrupted call stopped. Returns the run folder.

    The model kept is that of the first fold and seed. A worker other than the chief returns None.
    """
    workers = devices.join()
    job = _Job(source, dataset, plan)
    if not workers.is_chief:
        job.follow_chief()
        return None
    stem = Path(dataset.name.replace(":", "-")).name.partition(".")[0] or "run"
    out = out or free_folder(Path("runs") / stem, job.config)
    with drafting(out, job.config, overwrite) as draft:
        data = job.describe_data()
        _LOG.info("%s", devices.describe())
        _LOG.info("Training in %s. To watch: tensorboard --logdir %s", out, shlex.quote(str(draft.folder / "logs")))
        results = job.run_trials(draft)
        metrics = _summarise(results) | {"data": data}
        if "knowledge" in metrics:
            metrics["knowledge"] = job.by_source_name(metrics["knowledge"])
        metrics |= {name: results[0][name] for name in ("saved_model", "tflite", "learned_rows") if name in results[0]}
        history, details = results[0]["history"], results[0].get("details")
        write_report(draft.folder / "report.html", job.config, metrics, history, details, str(out))
        draft.finish(metrics)
    workers.from_chief(b"")  # No worker leaves before the run is whole.
    return out


def train_in_memory(source: Source, dataset: Dataset, plan: Plan[Any]) -> TextModel:
    """Trains one model, with no folder, scores or exports."""
    knowledge = KnowledgeBase.open(source.knowledge_folder(plan.knowledge))
    return _model_to_ship(plan, split_for(source, dataset, plan), knowledge, TrainingProgress(None, log_epoch))


def _model_to_ship(plan: Plan[Any], split: Split, knowledge: KnowledgeBase, progress: TrainingProgress) -> TextModel:
    outcome = train_model(plan, split, knowledge, progress)
    return outcome.learn_rest() if outcome.learn_rest and split.learns_test else outcome.model


def input_checksums(dataset: Dataset, plan: Plan[Any], knowledge_folder: Path) -> dict[str, Any]:
    """Digests all that training reads. Saved progress is reused only while these and the settings stay the same."""
    values = plan.values
    checksums: dict[str, Any] = {
        "data": dataset.checksums,
        "rows": [part.digest() if part else None for part in (dataset.train, dataset.dev, dataset.test)],
        "kb": source_checksums(knowledge_folder),
        "kb_typical_concepts": compiled_concepts(knowledge_folder),
    }
    if (vectors := Path(values["vectors"]).expanduser()).is_file():
        checksums["vectors"] = content_digest(vectors)
    if values.get("encoder"):
        checksums["encoder"] = Checkpoint(values["encoder"]).revision
    if values.get("teacher"):
        checksums["teacher"] = content_digest(Path(values["teacher"]).expanduser() / MODEL)
    if values.get("unlabelled"):
        checksums["unlabelled"] = content_digest(Path(values["unlabelled"]).expanduser())
    return checksums


class _Job:
    """What the trials of one run share. `config` is what its config.json records."""

    def __init__(self, source: Source, dataset: Dataset, plan: Plan[Any]) -> None:
        self._dataset = dataset
        self._split = functools.lru_cache(1)(functools.partial(split_for, source, dataset, plan))
        self._split(0)  # Data that cannot be split is refused before the knowledge base is compiled.
        folder = source.knowledge_folder(plan.knowledge)
        self._knowledge, self._source_names = KnowledgeBase.open(folder), source_names(plan.knowledge.kb, folder)
        self._plan = plan.changed(typical_concepts=compiled_concepts(folder))  # A compiled folder has its own number.
        self.config = {
            "dataset": dataset.name,
            "columns": dataset.columns,
            "renames": dataset.renames,
            "keeps_training_texts": True,
            "checked": dataset.test_is_checked,
            "reader": "plain_text" if dataset.train.kind == "classes" else "as_given",
            **self._plan.as_config(),
            "checksums": input_checksums(dataset, plan, folder),
            "versions": {"tcv_keras": __version__, "python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        }
        cut, first_seed = plan.splitting, plan.settings.seed
        folds = range(min(cut.folds or 1, cut.max_folds or cut.folds or 1))
        seeds = range(first_seed, first_seed + cut.seeds)
        self._trials = [(f"fold-{fold}-seed-{seed}", fold, seed) for seed in seeds for fold in folds]

    def describe_data(self) -> dict[str, Any]:
        split = self._split(0)
        findings = audit(split.train, split.test, split.dev if split.train.kind != "unlabelled" else None)
        coverage = measure_coverage(split.train.all_texts, self._knowledge, self._plan.values.get("max_length"))
        lines = [*self._dataset.notes, *findings.lines(), *coverage.lines()]
        for line in lines:
            _LOG.info("%s", line)
        if coverage.own_text_share == 0:
            _LOG.warning("No training text names anything of your own list. `tcv kb check` shows what is missed.")
        figures = {"audit": dataclasses.asdict(findings), "coverage": dataclasses.asdict(coverage)}
        return {"name": self._dataset.name, "notes": lines} | figures

    def by_source_name(self, worth: dict[str, Any]) -> dict[str, Any]:
        return with_source_names(worth, self._source_names, self._knowledge.sources)

    def run_trials(self, draft: Draft) -> list[dict[str, Any]]:
        """Runs the trials that have no result yet, and returns the results of all."""
        files = [draft.folder / PROGRESS / name / "result.json" for name, _, _ in self._trials]
        pending = [number for number, file in enumerate(files) if not file.exists()]
        devices.join().from_chief(json.dumps([identity(self.config), pending]).encode())
        for number in pending:
            (name, fold, seed), is_kept = self._trials[number], number == 0
            if len(files) > 1:
                _LOG.info("Trial %d of %d: fold %d, seed %d.", number + 1, len(files), fold, seed)
            plan, split = self._plan.changed(seed=seed), self._split(fold)
            # The kept model's events go in logs/ itself, where the projector looks.
            board = Board(draft.folder / "logs" / ("" if is_kept else name))
            settings = {"data": self._dataset.name, "recipe": plan.recipe, "fold": fold} | plan.values
            board.hyperparameters(settings, [part + split.train.main_metric for part in ("test/", "report/dev_")])
            progress = TrainingProgress(files[number].parent, functools.partial(_show_epoch, board))
            trial = run_trial(plan, split, self._knowledge, progress, ships=is_kept)
            board.result(trial.result)
            kept = self._keep(trial, split, draft, files[number].parent) if is_kept else {}
            write_json(files[number], {"fold": fold} | trial.result | kept)
            drop_working_files(files[number])
        return [json.loads(file.read_bytes()) for file in files]

    def follow_chief(self) -> None:
        """Takes the same training steps as the chief, and writes nothing."""
        chiefs_identity, pending = json.loads(devices.join().from_chief(b""))
        if chiefs_identity != identity(self.config):
            raise InputError("This worker's flags or files differ from the chief's. Give every worker the same.")
        for number in pending:
            _, fold, seed = self._trials[number]
            train = _model_to_ship if number == 0 else train_model
            train(self._plan.changed(seed=seed), self._split(fold), self._knowledge, TrainingProgress())
        devices.join().from_chief(b"")

    def _keep(self, trial: Trial, split: Split, draft: Draft, progress: Path) -> dict[str, Any]:
        _LOG.info("Saving and checking the model.")
        project_concepts(trial.model, draft.folder / "logs")
        if (progress / "vectors.txt").exists():
            (progress / "vectors.txt").replace(draft.folder / "vectors.txt")
        checked, held_out, seen = split.dev or split.train, trial.held_out, None
        if held_out is not None:
            parts = split.train, split.dev, held_out.where(held_out.is_learned).examples
            seen = np.unique(np.concatenate([part.repeat_keys() for part in parts]))
        if held_out:
            write_answers(draft.folder / ANSWERS, trial.model.task, held_out)
        learned = split.train if split.train.kind == "classes" else Examples([])
        draft.keep_texts(checked, learned, held_out, seen)
        assert trial.engine is not None
        return save_model(trial.model, trial.engine, draft, self.config, checked, held_out, draft.out)


def _show_epoch(board: Board, number: int, epochs: int, values: Epoch) -> None:
    board.scalars(number, values)
    log_epoch(number, epochs, values)


def _summarise(results: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of each metric over the trials; with several, their standard deviation and each one's own."""
    metrics: dict[str, Any] = {
        part: _mean([result[part] for result in results])
        for part in (*_SCORED_PARTS, "knowledge")
        if all(part in result for result in results)
    }
    metrics |= {name: _mean([result[name] for result in results]) for name in _COSTS}
    if len(results) > 1 and "test" in metrics:
        names = [name for name, value in results[0]["test"].items() if isinstance(value, float)]
        metrics["test_std"] = {
            name: float(np.std([result["test"][name] for result in results], ddof=1)) for name in names
        }
        metrics["folds"] = [
            {key: result[key] for key in ("fold", "seed", *_SCORED_PARTS) if key in result} for result in results
        ]
    return metrics


def _mean(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {name: _mean([value[name] for value in values]) for name in values[0]}
    return values[0] if len(set(values)) == 1 else float(np.mean(values))
