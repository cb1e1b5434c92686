"""A whole run: from a data set and a recipe to a finished run folder."""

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

import tcv_keras
from tcv_keras.data.audit import audit
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import Split, sample, split_dataset
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.errors import InputError
from tcv_keras.export.saved_model import write_checked
from tcv_keras.export.writing import describe_contents
from tcv_keras.files.cache import content_digest
from tcv_keras.files.writing import staged, write_json
from tcv_keras.jobs.trial import Trial, run_trial
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import compiled_concepts, compiled_folder, load_knowledge_base, source_checksums
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.plan import Recipe
from tcv_keras.report.board import Board, project_concepts
from tcv_keras.report.coverage import measure_coverage
from tcv_keras.report.page import write_report
from tcv_keras.runs import run as run_folder
from tcv_keras.runs.draft import Draft, drafting, drop_working_files, free_folder, identity
from tcv_keras.stored.older_runs import publishable
from tcv_keras.training import devices
from tcv_keras.training.dispatch import train_model
from tcv_keras.training.progress import Epoch, TrainingProgress, log_epoch

_LOG = logging.getLogger(__name__)
_LIBRARIES = ("tensorflow", "tensorflow-text", "keras", "numpy", "scikit-learn")
_COSTS = ("rows", "training_seconds", "training_cpu_seconds")
_SCORED_PARTS = ("test", "dev", "baseline")

_CHECKED_TEXTS = 100


def train_run(
    dataset: Dataset,
    recipe: Recipe,
    recipe_name: str,
    out: Path | None = None,
    data_dir: Path | None = None,
    overwrite: bool = False,
) -> Path | None:
    """Trains every fold and seed, resuming where an interrupted call stopped. Returns the run folder.

    The model kept is that of the first fold and seed. A worker other than the chief returns None.
    """
    workers = devices.join()
    first_split = split_for(dataset, recipe, 0)
    knowledge_folder = compiled_folder(recipe.kb, data_dir, recipe.typical_concepts, ColumnFlags.of(recipe))
    knowledge = KnowledgeBase.open(knowledge_folder)
    recipe = dataclasses.replace(recipe, typical_concepts=compiled_concepts(knowledge_folder))  # A folder has its own.
    config: dict[str, Any] = {
        "dataset": dataset.name,
        "columns": dataset.columns,
        "recipe": recipe_name,
        "settings": dataclasses.asdict(recipe),
        "checksums": input_checksums(dataset, recipe, knowledge_folder),
        "versions": {"tcv_keras": tcv_keras.__version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    }
    if not workers.is_chief:
        _follow_chief(dataset, knowledge, recipe, config)
        return None
    out = out or free_folder(
        Path("runs") / (Path(dataset.name.replace(":", "-")).name.partition(".")[0] or "run"), config
    )

    with drafting(out, config, overwrite) as draft:
        work = draft.folder
        data = _describe_data(dataset, first_split, knowledge, recipe)
        _LOG.info("%s", devices.describe())
        _LOG.info("Training in %s. To watch: tensorboard --logdir %s", out, shlex.quote(str(work / "logs")))
        trials = _trials(recipe)
        result_files = {name: work / run_folder.PROGRESS / name / "result.json" for name in trials}
        pending = [name for name, file in result_files.items() if not file.exists()]
        workers.from_chief(json.dumps([identity(config), pending]).encode())
        for name in pending:
            (fold, seed), number = trials[name], list(trials).index(name) + 1
            if len(trials) > 1:
                _LOG.info("Trial %d of %d: fold %d, seed %d.", number, len(trials), fold, seed)
            split = split_for(dataset, recipe, fold) if fold else first_split
            own, progress = dataclasses.replace(recipe, seed=seed), result_files[name].parent
            # The kept model's events go in logs/ itself, where the projector looks.
            board = Board(work / "logs" / (name if number > 1 else ""))
            board.hyperparameters(own, [f"{part}/{split.train.main_metric}" for part in ("test", "dev")])
            journal = TrainingProgress(progress, functools.partial(_show_epoch, board))
            trial = run_trial(split, knowledge, own, journal, ships=number == 1)
            _show_result(board, trial.result)
            kept = {"saved_model": _keep(trial, split, draft, config, progress)} if number == 1 else {}
            write_json(result_files[name], {"fold": fold} | trial.result | kept)
            drop_working_files(result_files[name])
        results = [json.loads(file.read_bytes()) for file in result_files.values()]
        metrics = _summarise(results) | {"data": data}
        metrics |= {name: results[0][name] for name in ("saved_model", "learned_rows") if name in results[0]}
        write_report(work / "report.html", config, metrics, results[0]["history"], results[0].get("details"))
        draft.finish(metrics)
    workers.from_chief(b"")  # No worker leaves before the run is whole.
    return out


def train_in_memory(dataset: Dataset, recipe: Recipe, data_dir: Path | None = None) -> TextModel:
    """One model, with no folder, scores or exports."""
    knowledge = load_knowledge_base(recipe.kb, data_dir, recipe.typical_concepts, ColumnFlags.of(recipe))
    split = split_for(dataset, recipe, 0)
    outcome = train_model(split, knowledge, recipe, TrainingProgress(None, log_epoch))
    return outcome.learn_rest() if outcome.learn_rest and split.learns_test else outcome.model


def input_checksums(dataset: Dataset, recipe: Recipe, knowledge_folder: Path) -> dict[str, Any]:
    """Of everything that training reads. Saved progress is reused only while these and the settings stay the same."""
    checksums: dict[str, Any] = {
        "data": dataset.checksums,
        "rows": [part.digest() if part else None for part in (dataset.train, dataset.dev, dataset.test)],
        "kb": source_checksums(knowledge_folder),
        "kb_typical_concepts": compiled_concepts(knowledge_folder),
    }
    if (vectors := Path(recipe.vectors).expanduser()).is_file():
        checksums["vectors"] = content_digest(vectors)
    if recipe.has_encoder:
        checksums["encoder"] = Checkpoint(recipe.encoder).revision
    if recipe.teacher:
        checksums["teacher"] = content_digest(Path(recipe.teacher).expanduser() / run_folder.MODEL)
    if recipe.unlabelled:
        checksums["unlabelled"] = content_digest(Path(recipe.unlabelled).expanduser())
    return checksums


def _trials(recipe: Recipe) -> dict[str, tuple[int, int]]:
    """Each trial's name, with its fold and seed."""
    folds = range(min(recipe.folds or 1, recipe.max_folds or recipe.folds or 1))
    seeds = range(recipe.seed, recipe.seed + recipe.seeds)
    return {f"fold-{fold}-seed-{seed}": (fold, seed) for seed in seeds for fold in folds}


def _follow_chief(dataset: Dataset, knowledge: KnowledgeBase, recipe: Recipe, config: dict[str, Any]) -> None:
    chiefs_identity, pending = json.loads(devices.join().from_chief(b""))
    if chiefs_identity != identity(config):
        raise InputError("This worker's flags or files differ from the chief's. Give every worker the same.")
    for fold, seed in map(_trials(recipe).__getitem__, pending):
        split = split_for(dataset, recipe, fold)
        outcome = train_model(split, knowledge, dataclasses.replace(recipe, seed=seed), TrainingProgress())
        if (fold, seed) == (0, recipe.seed) and outcome.learn_rest and split.learns_test:
            outcome.learn_rest()
    devices.join().from_chief(b"")


def split_for(dataset: Dataset, recipe: Recipe, fold: int) -> Split:
    if dataset.train.kind == "unlabelled":
        texts = sample(dataset.train, recipe.train_size or len(dataset.train), recipe.split_seed)
        return Split(texts, texts, texts.take([]))
    return split_dataset(dataset, fold, recipe.folds, recipe.dev_share, recipe.train_size, recipe.split_seed)


def _describe_data(dataset: Dataset, split: Split, knowledge: KnowledgeBase, recipe: Recipe) -> dict[str, Any]:
    findings = audit(split.train, split.test, split.dev if split.train.kind != "unlabelled" else None)
    coverage = measure_coverage(
        split.train.all_texts, knowledge, recipe.max_length if recipe.model == "ccrcnn" else None
    )
    lines = [*dataset.notes, *findings.lines(), *coverage.lines()]
    for line in lines:
        _LOG.info("%s", line)
    if coverage.own_text_share == 0:
        _LOG.warning(
            "No training text names anything of your own list. `tcv kb check --data=FILE` shows what is missed."
        )
    return {
        "name": dataset.name,
        "notes": lines,
        "audit": dataclasses.asdict(findings),
        "coverage": dataclasses.asdict(coverage),
    }


def _show_epoch(board: Board, number: int, epochs: int, values: Epoch) -> None:
    board.scalars(number, values)
    log_epoch(number, epochs, values)


def _show_result(board: Board, result: dict[str, Any]) -> None:
    last, details = len(result["history"]), result.get("details", {})
    board.scalars(last, result.get("test", {}), "test_")
    if "confusion" in details:
        board.confusion(last, np.array(details["confusion"]), details["labels"])


def _keep(trial: Trial, split: Split, draft: Draft, config: dict[str, Any], progress: Path) -> dict[str, Any]:
    _LOG.info("Saving and checking the model.")
    work, checked = draft.folder, split.dev or split.train
    project_concepts(trial.model, work / "logs")
    if (progress / "vectors.txt").exists():
        (progress / "vectors.txt").replace(work / "vectors.txt")
    run_folder.write_dev(work, checked)
    if trial.held_out is not None:
        trial.held_out.write(work)
        run_folder.write_seen(work, split.train, split.dev, trial.held_out.where(trial.held_out.is_learned).examples)
    return save_model(trial.model, draft, config, checked)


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


def save_model(model: TextModel, draft: Draft, config: dict[str, Any], dev: Examples) -> dict[str, Any]:
    """Writes the Keras file, and a SavedModel that is checked on the first of `dev`. Returns what the check found."""
    with staged(draft.folder / run_folder.MODEL) as file:
        model.save(file)
    exported, checked = publishable(model, config), dev.take(range(min(len(dev), _CHECKED_TEXTS)))
    check = write_checked(exported, draft.unnumbered_saved_model, checked)
    return {"size_mb": check.size_mb, "latency_ms": check.latency_ms, "carries": describe_contents(exported, config)}
