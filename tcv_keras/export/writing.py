"""From a request to the artifact of its format."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcv_keras.export import portable
from tcv_keras.export.request import Request
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import export_web
from tcv_keras.inference.declining import Threshold
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.runs.held_out import HeldOut
from tcv_keras.runs.run import read_dev
from tcv_keras.stored.older_runs import publishable


def write_export(
    model: TextModel, config: Mapping[str, Any], request: Request, threshold: Threshold | None, held_out: HeldOut | None
) -> tuple[dict[str, Any], list[Path]]:
    """Returns what the user is told of the export, and the files and folders that were written."""
    model, dev = publishable(model, config), read_dev(request.run)
    if request.format == "saved_model":
        result = dataclasses.asdict(export_saved_model(model, request.out, dev, threshold))
        written = list(Path(result["path"]).rglob("*"))
    elif request.format == "web":
        result, written = export_web(model, dev, request, threshold, held_out)
    else:
        limits = request.max_size_mb, request.max_bytes
        result = export_tflite(model, request.out, dev, request.quantise, *limits, threshold, held_out)
        written = [request.out, portable.description_path(request.out)] if request.max_bytes else [request.out]
    if threshold:
        result["threshold"] = threshold.probability
    return result | {"carries": describe_contents(model, config)}, written


def describe_contents(model: TextModel, config: Mapping[str, Any]) -> str:
    """One line about an export of `model`, whose run has this `config`."""
    knowledge, sources = model.conceptualizer.knowledge(), config["settings"]["kb"]
    parts = []
    if own := len(knowledge.own_entities):
        parts.append(f"your own list of {own:,} things with their concepts (knowledge base: {sources})")
    elif knowledge.entity_count:
        parts.append(f"the knowledge base ({sources})")
    if isinstance(model, Classifier):
        parts.append("your labels")
    words = "the words and word pairs that several training texts have"
    if config.get("holds_rare_words"):
        words += ". The run is from an older version, so train it again if names or numbers recur in its texts"
    return f"Anyone who has the export can read {', '.join(parts)}{', and ' if parts else ''}{words}."
