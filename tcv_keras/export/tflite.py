"""Writes a TFLite file, and checks it in LiteRT. By default it is the run's own, which needs no TensorFlow."""

import dataclasses
import functools
import io
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tcv_keras.errors import InputError, option
from tcv_keras.export import portable
from tcv_keras.export.checking import EXACT, Export, Found, Rows, Runner, check, check_rows, file_runner
from tcv_keras.export.edge import by_field, decode, encode, read_description
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.export.forms import file_content
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.export.request import Request
from tcv_keras.files.writing import staged, write_json
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.runs.run import Run

if TYPE_CHECKING:
    from tcv_keras.models.base import TextModel


def export_tflite(
    run: Run,
    engine: Engine,
    model: "Callable[[], TextModel]",
    request: Request,
    threshold: Threshold,
    origin: Mapping[str, str],
    path: Path,
) -> dict[str, Any]:
    """Writes the file if it gives the answers that it should. Returns the check, and what the file `carries`.

    A portable file's description is also written beside it. The Keras `model` is asked for only if it is needed.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give {option('out')} a file name, such as {path / 'model.tflite'}.")
    if path.exists() and not _is_tflite(path):
        raise InputError(f"{path} exists, and is not an earlier export. Choose another {option('out')}.")
    max_bytes, dev, export = request.max_bytes, run.dev(), None
    form = functools.partial(file_content, max_bytes=max_bytes, origin=origin)
    if isinstance(engine, LiteEngine) and request.quantise:
        facts = {"carries": run.metrics["saved_model"]["carries"]}
        export = Export(form(Flatbuffer(engine.content), threshold), engine, threshold, EXACT, facts)
    if export is None or (request.max_size_mb is not None and len(export.content) > request.max_size_mb * 1e6):
        loaded = model()
        from tcv_keras.export.shrinking import converted_anew

        export = converted_anew(run, engine, loaded, request, threshold, form, export.content if export else None)

    with staged(path) as draft:
        draft.write_bytes(export.content)
        rows = check_rows(dev) if max_bytes is None else portable.cut_rows(check_rows(dev), max_bytes)
        runners = [file_runner(LiteEngine(export.content)), *([compiled_runner(draft)] if max_bytes else [])]
        checked = check(export.reference, export.threshold, runners, rows, draft, path, export.tolerance)
        result = dataclasses.asdict(checked)
        if max_bytes is not None:
            result |= portable.report_limit(dev, max_bytes)
            write_json(portable.description_path(path), portable.describe_file(draft))
    return result | export.facts


def _is_tflite(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(8)
    return not start or start[4:] == b"TFL3"


def compiled_runner(path: Path) -> Runner:
    """Runs a portable file in LiteRT's `CompiledModel`."""
    description = read_description(path.read_bytes())

    def run(rows: Rows) -> Iterator[Found]:
        inputs = [[encode(text, description["max_bytes"]) for text in row] for row in rows]
        outputs = _run_compiled(path, [[each.data.decode() for each in row] for row in inputs])
        for at, row in enumerate(rows):
            own = dict(zip(description["outputs"], (values[at] for values in outputs), strict=True))
            tensors = by_field(description, own, inputs[at])
            yield decode(description, tensors, row), tensors[description["output"]]

    return run


def _run_compiled(path: Path, rows: list[list[str]]) -> list[np.ndarray]:
    # The file runs in a process of its own, because LiteRT logs until its process ends and cannot be silenced.
    command = [sys.executable, "-P", str(Path(__file__).with_name("in_compiled_model.py")), str(path)]
    done = subprocess.run(command, input=json.dumps(rows).encode(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"CompiledModel cannot run the export ({cause}), so nothing was written. "
            "Check that the installed versions are the supported ones."
        )
    return list(np.load(io.BytesIO(done.stdout)).values())
