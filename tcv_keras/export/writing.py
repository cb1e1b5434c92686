"""Writes the artifact that was asked for. It imports TensorFlow only if the artifact needs the Keras model."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcv_keras.errors import InputError, option
from tcv_keras.export import portable
from tcv_keras.export.edge import read_description
from tcv_keras.export.request import Request
from tcv_keras.export.tflite import export_tflite
from tcv_keras.export.web import PAGE_MODEL, export_web
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.runs.draft import identity
from tcv_keras.runs.own_files import own_files, record_export
from tcv_keras.runs.run import FAST_FILE, METRICS, Run

if TYPE_CHECKING:
    from tcv_keras.models.base import TextModel


def export_run(
    run: Run, engine: Engine, model: "Callable[[], TextModel]", request: Request, threshold: Threshold
) -> dict[str, Any]:
    """Returns the artifact's path, size, latency and agreement, and what it `carries`."""
    origin = {"run": identity(run.config), "reader": run.config["reader"]}
    if request.out.name.casefold() == FAST_FILE and (request.out.parent / METRICS).exists():
        raise InputError(
            f"A run keeps the name {FAST_FILE} for the file that it answers from. Choose another {option('out')}."
        )
    _refuse_to_replace_another_run(run, request, origin["run"])
    write_tflite = functools.partial(export_tflite, run, engine, model, request, threshold, origin)
    if request.format == "saved_model":
        result = _export_saved_model(run, model(), request.out, threshold)
        written = list(Path(result["path"]).rglob("*"))
    elif request.format == "web":
        result, written = export_web(engine.task, request, write_tflite)
    else:
        result = write_tflite(request.out)
        written = [request.out, portable.description_path(request.out)] if request.max_bytes else [request.out]
    record_export(run.folder, request.out, written, request.arguments)
    return result | threshold.described


def _export_saved_model(run: Run, model: "TextModel", out: Path, threshold: Threshold) -> dict[str, Any]:
    from tcv_keras.export.contents import describe_contents
    from tcv_keras.export.saved_model import export_saved_model
    from tcv_keras.runs.older_runs import publishable

    model = publishable(model, run.config)
    check = export_saved_model(model, out, run.dev(), threshold)
    return dataclasses.asdict(check) | {"carries": describe_contents(model, run.config)}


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
