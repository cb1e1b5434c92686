"""From a request to the artifact of its format."""

import dataclasses
from typing import Any

from tcv_keras.evaluation.abstaining import Threshold
from tcv_keras.export.request import Request
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import export_web
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs.run_folder import read_dev


def write_export(model: TextModel, request: Request, threshold: Threshold | None = None) -> dict[str, Any]:
    dev = read_dev(request.run)
    if request.format == "saved_model":
        result = dataclasses.asdict(export_saved_model(model, request.out, dev, threshold))
    elif request.format == "web":
        result = export_web(model, dev, request, threshold)
    else:
        limits = request.max_size_mb, request.max_bytes
        result = export_tflite(model, request.out, dev, request.quantise, *limits, threshold)
    return result | {"threshold": threshold.probability} if threshold else result
