"""Writes the artifact that was asked for, and says what can be read from it."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.export import portable
from tcv_keras.export.edge import read_description
from tcv_keras.export.request import Request
from tcv_keras.export.saved_model import export_saved_model, write_checked
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import PAGE_MODEL, export_web
from tcv_keras.files.writing import staged, write_json
from tcv_keras.inference.declining import closest_threshold
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.runs.draft import Draft, identity
from tcv_keras.runs.older_runs import publishable
from tcv_keras.runs.own_files import own_files, record_export, recorded_exports
from tcv_keras.runs.run import EXPORTS, MODEL, SAVED_MODEL, Run
from tcv_keras.text.privacy import FEWEST_TEXTS

_CHECKED_TEXTS = 100


def export_run(run: Run, predictor: Predictor, request: Request, threshold: Threshold) -> dict[str, Any]:
    """Returns the artifact's path, size, latency and agreement, and what it `carries`."""
    origin = {"run": identity(run.config), "reader": run.config["reader"]}
    _refuse_to_replace_another_run(run, request, origin["run"])
    model, dev = publishable(predictor.model, run.config), run.dev()
    held_out = run.held_out(predictor) if request.max_size_mb is not None and model.task.main_metric else None
    if request.format == "saved_model":
        result = dataclasses.asdict(export_saved_model(model, request.out, dev, threshold))
        written = list(Path(result["path"]).rglob("*"))
    elif request.format == "web":
        result, written = export_web(model, dev, request, threshold, held_out, origin)
    else:
        limits = request.max_size_mb, request.max_bytes
        result = export_tflite(model, request.out, dev, request.quantise, *limits, threshold, held_out, origin)
        written = [request.out, portable.description_path(request.out)] if request.max_bytes else [request.out]
    record_export(run.folder, request.out, written, request.arguments)
    if threshold:
        result["threshold"] = threshold.probability
    is_lighter = result.get("pruning", {}).get("without_encoder")
    return result | {"carries": describe_contents((is_lighter and model.lighter()) or model, run.config)}


def _refuse_to_replace_another_run(run: Run, request: Request, own_identity: str) -> None:
    """A SavedModel needs no such care, since it is always written as a further version."""
    file = request.out / PAGE_MODEL if request.format == "web" else request.out
    if request.overwrite or request.format == "saved_model" or not file.is_file() or not file.stat().st_size:
        return
    is_own = any(file.resolve() == (run.folder / name).resolve() for name in own_files(run.folder))
    with contextlib.suppress(Exception):  # Whatever cannot be read as an export is not this run's.
        is_own = is_own or read_description(file.read_bytes())["run"] == own_identity
    if not is_own:
        raise InputError(
            f"{file} exists, and is not an export of this run. "
            f"Choose another {option('out')}, or add {option('overwrite', True)}."
        )


def save_model(
    model: TextModel, draft: Draft, config: Mapping[str, Any], dev: Examples, held_out: HeldOut | None, replaced: Path
) -> dict[str, Any]:
    """Puts the Keras file into a new run, with a SavedModel that is checked on the first of `dev`.

    If the SavedModel of the `replaced` run declines texts, so does this one, because a server will switch to it.
    """
    with staged(draft.folder / MODEL) as file:
        model.save(file)
    served, threshold = recorded_exports(replaced).get(SAVED_MODEL, {}), NO_THRESHOLD
    declining = served.get("threshold"), served.get("min_precision")
    if isinstance(model, Classifier) and held_out is not None:
        threshold = closest_threshold(model.task, held_out, *declining)
    if threshold:
        write_json(draft.folder / EXPORTS, {SAVED_MODEL: served})
    exported, checked = publishable(model, config), dev.take(range(min(len(dev), _CHECKED_TEXTS)))
    check = write_checked(exported, draft.unnumbered_saved_model, checked, threshold)
    return {"size_mb": check.size_mb, "latency_ms": check.latency_ms, "carries": describe_contents(exported, config)}


def describe_contents(model: TextModel, config: Mapping[str, Any]) -> str:
    """One line about an export of `model`, whose run has this `config`."""
    knowledge, sources = model.conceptualizer.knowledge(), config["settings"]["kb"]
    parts = []
    if own := len(knowledge.own_entities):
        parts.append(f"your own list of {own:,} things with their codes and concepts (knowledge base: {sources})")
    elif knowledge.entity_count:
        parts.append(f"the knowledge base ({sources})")
    if isinstance(model, Classifier):
        parts.append("your labels")
    if config.get("keeps_words_of_two_texts"):
        words = "the words and word pairs that several training texts have. The run is from an older version, so "
        words += "train it again if names or numbers recur in its texts"
    else:
        words = f"the {_counted_units(model)} that {FEWEST_TEXTS} unlike training texts have, as well as which "
        words += "everyday words and listed names any of them has"
    return f"Anyone who has the export can read {', '.join(parts)}{', and ' if parts else ''}{words}."


def _counted_units(model: TextModel) -> str:
    words = "public words" if model.encoder else "words"
    if isinstance(model, TunedClassifier) and not (model.ngrams and model.blends_ngrams):
        return f"{words} and runs of letters" if model.traffic else words
    return (
        f"{words}, word pairs and runs of letters" if getattr(model, "characters", None) else f"{words} and word pairs"
    )
