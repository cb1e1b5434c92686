"""Gives an `Answerer` its engine: that of a run or a model, or LiteRT for an exported file."""

import functools
from collections.abc import Mapping
from pathlib import Path

from tcv_keras.answering.answerer import Answerer
from tcv_keras.errors import InputError, option
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import Threshold


def engine_answerer(engine: Engine, reader: str, threshold: Threshold) -> Answerer:
    return Answerer(
        engine.describe(threshold) | {"reader": reader}, functools.partial(engine.answer_tensors, threshold)
    )


def is_tflite_file(path: Path) -> bool:
    return path.suffix.lower() == ".tflite" and not path.is_dir()


def file_answerer(path: Path, run_options: Mapping[str, object]) -> Answerer:
    """The file decides by its own threshold. Those of the `run_options` that were given are refused."""
    if name := next((name for name, value in run_options.items() if value is not None and value is not False), None):
        other = ", or export with it" if name in ("threshold", "min_precision") else ""
        raise InputError(
            f"{option(name)} needs a run folder, and not a TFLite file. Give {option('run')} the run{other}."
        )
    try:
        engine = LiteEngine(path.read_bytes())
    except (ValueError, RuntimeError, KeyError):
        raise InputError(f"{path} is damaged, or no export of a run. Write it again with `tcv export`.") from None
    # A file from before version 0.4.0 does not name its reader.
    reader = "sender_text" if engine.file.labels else "as_given"
    return Answerer({"reader": reader} | engine.file.description, engine.tensors)
