"""From a request to the artifact of its format."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcv_keras.evaluation.abstaining import Threshold
from tcv_keras.export import portable
from tcv_keras.export.contents import describe_contents
from tcv_keras.export.older_models import publishable
from tcv_keras.export.request import Request
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import export_web
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs.held_out import HeldOut
from tcv_keras.runs.run_folder import read_dev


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
