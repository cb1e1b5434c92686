"""From a request to the artifact of its format."""

import dataclasses
from typing import Any

from tcv_keras.export.request import Request
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import export_web
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs.run_folder import read_dev


def write_export(model: TextModel, request: Request) -> dict[str, Any]:
    dev = read_dev(request.run)
    if request.format == "saved_model":
        return dataclasses.asdict(export_saved_model(model, request.out, dev))
    if request.format == "web":
        return export_web(model, dev, request)
    return export_tflite(model, request.out, dev, request.quantise, request.max_size_mb, request.max_bytes)
