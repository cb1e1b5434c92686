"""The two kinds of model that can be served. Both give the outputs of a SavedModel, and read mail as `predict` does."""

import json
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.export.edge_answers import FileModel
from tcv_keras.runs.own_files import recorded_exports
from tcv_keras.runs.run import EXPORTS, METRICS, SAVED_MODEL, Run, saved_model_versions
from tcv_keras.serving.protocol import DEFAULT_SIGNATURE, Outputs, Rows, Signature, Tensor
from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import placed_in_mail

_TYPES = {str: "DT_STRING", bool: "DT_BOOL", int: "DT_INT32", float: "DT_FLOAT"}


class Served(Protocol):
    """A model that is ready to answer. Only one thread at a time calls it."""

    version: int
    signatures: dict[str, Signature]

    def outputs(self, signature: str, rows: Rows) -> Outputs: ...


def stamp(path: Path) -> list[tuple[int, int, int] | None]:
    """Changes whenever the run or file is replaced, or the run gets a new SavedModel."""
    watched = [path / name for name in (METRICS, EXPORTS, SAVED_MODEL)] if path.is_dir() else [path]
    found = (each.stat() if each.exists() else None for each in watched)
    return [each and (each.st_ino, each.st_ctime_ns, each.st_size) for each in found]


class ServedRun:
    """Runs the Keras model, since a SavedModel is code. By default, it declines as the run's SavedModel does."""

    def __init__(self, folder: Path, declining: dict[str, float | None]) -> None:
        run = Run(folder)
        model = run.load_model()
        import tensorflow as tf

        from tcv_keras.export.saved_model import endpoints
        from tcv_keras.inference.declining import choose_threshold
        from tcv_keras.inference.predictor import Predictor
        from tcv_keras.inference.verdicts import NO_THRESHOLD
        from tcv_keras.models.base import Classifier

        if all(value is None for value in declining.values()):
            recorded = recorded_exports(run.folder).get(SAVED_MODEL, {})
            declining = {name: recorded.get(name) for name in declining}
        threshold = NO_THRESHOLD
        if isinstance(model, Classifier):
            held_out = run.held_out(Predictor(model))
            threshold = choose_threshold(
                model.task, held_out, declining["threshold"], declining["min_precision"], run.metrics
            )
        elif any(value is not None for value in declining.values()):
            raise InputError(f"Only a classifier can decline to answer, and {folder} is none.")
        self.version = max(saved_model_versions(run.folder / SAVED_MODEL), default=1)
        self._reads_mail = run.config["reads_mail"]
        self._functions, self.signatures = {}, dict[str, Signature]()
        for name, (inputs, function) in endpoints(model, threshold).items():
            self._functions[name] = tf.function(
                function, [tf.TensorSpec([None], tf.string)] * len(inputs), autograph=False
            )
            self.signatures[name] = _signature(self, name, inputs)

    def outputs(self, signature: str, rows: Rows) -> Outputs:
        from tcv_keras.text.tokens import as_strings

        read = [(sender_text(text),) for (text,) in rows] if self._reads_mail and signature != "concepts" else rows
        found = self._functions[signature](*map(as_strings, zip(*read, strict=True)))
        outputs = {name: _as_lists(values.numpy()) for name, values in found.items()}
        if signature == DEFAULT_SIGNATURE and "entities" in outputs:
            for at in (at for at, row in enumerate(rows) if row != read[at]):
                things = placed_in_mail(json.loads(outputs["entities"][at]), rows[at][0])
                outputs["entities"][at] = json.dumps(things, ensure_ascii=False)
        return outputs


class ServedFile:
    def __init__(self, path: Path, version: int) -> None:
        self._model, self.version = FileModel(path), version
        self.signatures = {DEFAULT_SIGNATURE: _signature(self, DEFAULT_SIGNATURE, self._model.inputs)}

    def outputs(self, signature: str, rows: Rows) -> Outputs:
        mains, answers = zip(*map(self._model.answer, rows), strict=True)
        outputs = {self._model.output: _as_lists(np.stack(mains))}
        if self._model.labels:
            outputs |= {name: [answer.get(name) or "" for answer in answers] for name in ("label", "reason")}
            outputs |= {name: [answer.get(name, False) for answer in answers] for name in ("truncated", "unfamiliar")}
        if self._model.declines:
            outputs["answered"] = [float(answer["label"] is not None) for answer in answers]
        if "entities" in answers[0]:
            outputs["entities"] = [json.dumps(answer["entities"], ensure_ascii=False) for answer in answers]
        return outputs


def _signature(served: Served, name: str, inputs: tuple[str, ...]) -> Signature:
    """Finds a signature's outputs by running it, which also warms it up."""
    tensors = {}
    for output, (value,) in served.outputs(name, [("A plain example.",) * len(inputs)]).items():
        if name == "concepts" and isinstance(value, list):
            tensors[output] = Tensor(_TYPES[str], (-1,))
        else:
            tensors[output] = Tensor(_TYPES[type(np.ravel(value)[0].item())], np.shape(value))
    return Signature(inputs, tensors)


def _as_lists(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        return np.frompyfunc(lambda text: text.decode(errors="replace"), 1, 1)(values).tolist()
    return (values.astype(float).round(8) if values.dtype.kind == "f" else values).tolist()
