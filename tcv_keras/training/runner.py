"""A whole run: from a data set and a recipe to a finished run folder."""

import dataclasses
import importlib.metadata
import json
import logging
import platform
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import tcv_keras
from tcv_keras.data.audit import audit
from tcv_keras.data.examples import Dataset
from tcv_keras.data.splits import Split, split_dataset
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.files.atomic import staged, write_json
from tcv_keras.files.cache import content_digest
from tcv_keras.knowledge.sources import compiled_folder, source_checksums
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.text_model import TextModel
from tcv_keras.training import run_folder
from tcv_keras.training.board import Board
from tcv_keras.training.coverage import measure_coverage
from tcv_keras.training.fitting import Epoch, Journal
from tcv_keras.training.recipes import Recipe
from tcv_keras.training.report import write_report
from tcv_keras.training.trial import project_concepts, run_trial

_LOG = logging.getLogger(__name__)
_LIBRARIES = ("tensorflow", "tensorflow-text", "keras", "numpy", "scikit-learn")
_SCORED_PARTS = ("test", "dev", "baseline")


def train_run(
    dataset: Dataset,
    recipe: Recipe,
    recipe_name: str,
    out: Path | None = None,
    data_dir: Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Trains every fold and seed, resuming where an interrupted call stopped. Returns the run folder.

    The model kept is that of the first fold and seed.
    """
    first_split = _split(dataset, recipe, 0)
    knowledge_folder = compiled_folder(recipe.kb, data_dir, recipe.typical_concepts)
    knowledge = KnowledgeBase.open(knowledge_folder)
    config: dict[str, Any] = {
        "dataset": dataset.name,
        "recipe": recipe_name,
        "settings": dataclasses.asdict(recipe),
        "checksums": {"data": dataset.checksums, "kb": source_checksums(knowledge_folder)},
        "versions": {"tcv_keras": tcv_keras.__version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    }
    if Path(recipe.vectors).is_file():
        config["checksums"]["vectors"] = content_digest(Path(recipe.vectors))
    out = out or run_folder.free_folder(
        Path("runs") / (Path(dataset.name.replace(":", "-")).name.partition(".")[0] or "run"), config
    )

    with run_folder.working_folder(out, config, overwrite) as work:
        data = _describe_data(dataset, first_split, knowledge, recipe)
        _LOG.info("Training in %s. To watch: tensorboard --logdir %s", out, work / "logs")
        folds = range(min(recipe.folds or 1, recipe.max_folds or recipe.folds or 1))
        trials = [(fold, recipe.seed + repeat) for repeat in range(recipe.seeds) for fold in folds]
        results: list[dict[str, Any]] = []
        for fold, seed in trials:
            name = f"fold-{fold}-seed-{seed}"
            result_file = work / run_folder.PROGRESS / name / "result.json"
            if not result_file.exists():
                if len(trials) > 1:
                    _LOG.info("Trial %d of %d: fold %d, seed %d.", len(results) + 1, len(trials), fold, seed)
                split = _split(dataset, recipe, fold) if fold else first_split
                result = _trial(split, knowledge, dataclasses.replace(recipe, seed=seed), work, name, keep=not results)
                write_json(result_file, {"fold": fold} | result)
            results.append(json.loads(result_file.read_bytes()))
        metrics = _summarise(results) | {"data": data}
        write_report(work / "report.html", config, metrics, results[0]["history"], results[0].get("details"))
        write_json(work / run_folder.METRICS, metrics)
    return out


def _split(dataset: Dataset, recipe: Recipe, fold: int) -> Split:
    if dataset.train.kind == "unlabelled":
        return Split(dataset.train, dataset.train, dataset.train.take([]))
    return split_dataset(dataset, fold, recipe.folds, recipe.dev_share, recipe.train_size, recipe.split_seed)


def _describe_data(dataset: Dataset, split: Split, knowledge: KnowledgeBase, recipe: Recipe) -> dict[str, Any]:
    findings = audit(split.train, split.test)
    coverage = measure_coverage(
        split.train.all_texts, knowledge, recipe.max_length if recipe.model == "ccrcnn" else None
    )
    lines = [*dataset.notes, *findings.lines(), *coverage.lines()]
    for line in lines:
        _LOG.info("%s", line)
    return {
        "name": dataset.name,
        "notes": lines,
        "audit": dataclasses.asdict(findings),
        "coverage": dataclasses.asdict(coverage),
    }


def _trial(split: Split, knowledge: KnowledgeBase, recipe: Recipe, work: Path, name: str, keep: bool) -> dict[str, Any]:
    """With `keep`, the model becomes the run's. Its events go in logs/ itself, where the projector looks."""
    logs = work / "logs" / ("" if keep else name)
    board = Board(logs)
    board.hyperparameters(recipe)

    def on_epoch(number: int, epochs: int, values: Epoch) -> None:
        board.scalars(number, values)
        _LOG.info(
            "Epoch %d of %d: %s",
            number,
            epochs,
            ", ".join(f"{key.replace('_', ' ')} {value:.4f}" for key, value in values.items()),
        )

    progress = work / run_folder.PROGRESS / name
    model, result = run_trial(split, knowledge, recipe, Journal(progress, on_epoch=on_epoch))
    last, details = len(result["history"]), result.get("details", {})
    board.scalars(last, result.get("test", {}), "test_")
    if "confusion" in details:
        board.confusion(last, np.array(details["confusion"]), details["labels"])
    if keep:
        project_concepts(model, logs)
        _keep(model, split, work, progress)
    return result


def _keep(model: TextModel, split: Split, work: Path, progress: Path) -> None:
    _LOG.info("Saving and checking the model.")
    with staged(work / run_folder.MODEL) as draft:
        model.save(draft)
    if (progress / "vectors.txt").exists():
        (progress / "vectors.txt").replace(work / "vectors.txt")
    run_folder.write_dev(work, split.dev)
    shutil.rmtree(work / "saved_model", ignore_errors=True)  # From an attempt that was interrupted just after.
    export_saved_model(model, work / "saved_model", split.dev.take(range(min(len(split.dev), 200))))


def _summarise(results: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of each metric over the trials; with several, their standard deviation and each one's own."""
    metrics: dict[str, Any] = {
        part: _mean([result[part] for result in results]) for part in _SCORED_PARTS if part in results[0]
    }
    metrics |= {name: _mean([result[name] for result in results]) for name in ("rows", "training_seconds")}
    if len(results) > 1 and "test" in metrics:
        names = [name for name, value in results[0]["test"].items() if isinstance(value, float)]
        metrics["test_std"] = {
            name: float(np.std([result["test"][name] for result in results], ddof=1)) for name in names
        }
        metrics["folds"] = [{key: result[key] for key in ("fold", "seed", *_SCORED_PARTS)} for result in results]
    return metrics


def _mean(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {name: _mean([value[name] for value in values]) for name in values[0]}
    return values[0] if len(set(values)) == 1 else float(np.mean(values))
