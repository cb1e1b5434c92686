"""A run or a TFLite file that is being served. It gives its answers in the form of a SavedModel's outputs."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.answering.answerer import Answerer
from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.inference.verdicts import NO_THRESHOLD
from tcv_keras.runs.run import (
    CONFIG,
    DEV,
    EXPORTS,
    FAST_FILE,
    HELD_OUT,
    METRICS,
    MODEL,
    SAVED_MODEL,
    saved_model_versions,
)
from tcv_keras.serving.protocol import DEFAULT_SIGNATURE, Outputs, Rows, Signature, Tensor
from tcv_keras.tables.labels import NO_CLASS

_TYPES = {str: "DT_STRING", bool: "DT_BOOL", int: "DT_INT32", float: "DT_FLOAT"}
_JSON_KINDS = ("shares", "span", "spans")
_STRINGS = Tensor("DT_STRING", (-1,))
_CONCEPT_OUTPUTS = {"entities": _STRINGS, "concepts": _STRINGS, "omitted": Tensor("DT_INT32")}

_Further = tuple[Callable[[Rows], Outputs], Mapping[str, Tensor]]


class Served:
    """Two threads may call it at once. `others` has the function and the outputs of each further signature."""

    def __init__(self, answerer: Answerer, version: int, others: Mapping[str, _Further] | None = None) -> None:
        self._answerer, self.version = answerer, version
        self._functions = {DEFAULT_SIGNATURE: self._answers} | {name: own[0] for name, own in (others or {}).items()}
        self.signatures = {DEFAULT_SIGNATURE: self._signature()}
        self.signatures |= {name: Signature(("text",), own[1]) for name, own in (others or {}).items()}

    def outputs(self, signature: str, rows: Rows) -> Outputs:
        return self._functions[signature](rows)

    def _answers(self, rows: Rows) -> Outputs:
        description, labels = self._answerer.description, self._answerer.labels
        answers, tensors = zip(*self._answerer.answers(rows), strict=True)
        outputs = {description["output"]: _as_lists(np.stack([each[description["output"]] for each in tensors]))}
        if not labels:
            return outputs
        for name, kind in ((field["name"], field["kind"]) for field in description["fields"]):
            values = [answer[name] or "" if kind == "name" else answer[name] for answer in answers]
            outputs[name] = [json.dumps(each, ensure_ascii=False) for each in values] if kind in _JSON_KINDS else values
        if "threshold" in description or NO_CLASS in labels:
            outputs["answered"] = [float(answer["reason"] is None) for answer in answers]
        return outputs | {"classes": [list(labels)] * len(rows)}

    def _signature(self) -> Signature:
        """Finds the outputs of an answer by asking for one, which also warms the engine up."""
        inputs = self._answerer.inputs
        found = {name: value for name, (value,) in self._answers([("A plain example.",) * len(inputs)]).items()}
        return Signature(
            inputs,
            {name: Tensor(_TYPES[type(np.ravel(value)[0].item())], np.shape(value)) for name, value in found.items()},
        )


def served_run(folder: Path, declining: dict[str, Any]) -> Served:
    """Never runs the SavedModel, which is code. By default, it declines as that does."""
    loaded = LoadedRun(folder)
    if all(value is None for value in declining.values()):
        declining = loaded.served_declining()
    answerer = loaded.answerer(loaded.threshold(**declining))
    if not isinstance(loaded.engine, LiteEngine):
        loaded.predictor.trace()

    @functools.cache
    def traced(name: str) -> Callable[[list[str]], Outputs]:
        """The further signatures need the Keras model, so their first request waits while that is loaded."""
        model = loaded.model
        import tensorflow as tf

        from tcv_keras.export.saved_model import endpoints
        from tcv_keras.text.tokens import as_strings

        graph = tf.function(
            endpoints(model, NO_THRESHOLD)[name][1], [tf.TensorSpec([None], tf.string)], autograph=False
        )
        return lambda texts: {output: _as_lists(values.numpy()) for output, values in graph(as_strings(texts)).items()}

    width = answerer.description.get("vector_width") or loaded.engine.vectors([""]).shape[1]
    others: dict[str, _Further] = {
        "vector": (
            lambda rows: traced("vector")(answerer.read(text for (text,) in rows)),
            {"vector": Tensor("DT_FLOAT", (width,))},
        ),
        "concepts": (lambda rows: traced("concepts")([text for (text,) in rows]), _CONCEPT_OUTPUTS),
    }
    return Served(answerer, max(saved_model_versions(loaded.run.folder / SAVED_MODEL), default=1), others)


def stamp(path: Path) -> list[tuple[int, int, int] | None]:
    """Changes with any file that serving reads, and when the run gets a new SavedModel."""
    names = (CONFIG, METRICS, MODEL, FAST_FILE, DEV, HELD_OUT, EXPORTS, SAVED_MODEL)
    found = (
        each.stat() if each.exists() else None
        for each in ([path / name for name in names] if path.is_dir() else [path])
    )
    return [each and (each.st_ino, each.st_ctime_ns, each.st_size) for each in found]


def _as_lists(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        return np.frompyfunc(lambda text: text.decode(errors="replace"), 1, 1)(values).tolist()
    return (values.astype(float).round(8) if values.dtype.kind == "f" else values).tolist()
