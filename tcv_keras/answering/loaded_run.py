"""An open run, with the parts that answer from it. Only those that need the Keras model import TensorFlow."""

import dataclasses
import functools
import os
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcv_keras.answering.answerer import Answerer
from tcv_keras.answering.engines import engine_answerer
from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.plan.options import check_declining
from tcv_keras.process.threads import refuse_forked_process
from tcv_keras.runs.own_files import recorded_exports
from tcv_keras.runs.run import FAST_FILE, MODEL, SAVED_MODEL, Run, run_file
from tcv_keras.scoring.task import Classes

if TYPE_CHECKING:
    from tcv_keras.inference.entities import EntityDescriber
    from tcv_keras.inference.explaining import Explainer
    from tcv_keras.inference.predictor import Predictor
    from tcv_keras.models.base import TextModel

_CHUNK_BYTES = 2**26
_LOADING = threading.Lock()


class LoadedRun:
    """The `engine` is LiteRT with the run's TFLite file, or Keras for a run that has none."""

    def __init__(self, folder: str | Path) -> None:
        self.run = Run(folder)
        # An open file outlives its name, so the model is still this one if the run is replaced before it is needed.
        with run_file(self.run.folder, MODEL) as file:
            zipfile.ZipFile(file).close()  # This tells a file that is cut short, as one is while it is copied.
            self._keras_file: int | bytes = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._keras_file)
        self._lite: LiteEngine | None = None
        if "tflite" in self.run.metrics:
            with run_file(self.run.folder, FAST_FILE) as file:
                # LiteRT would answer from damaged weights without a word.
                if zlib.crc32(content := file.read_bytes()) != self.run.metrics["tflite"]["crc32"]:
                    raise ValueError("The checksum is not the recorded one.")
                self._lite = LiteEngine(content)
        self.task = self.engine.task

    def __getstate__(self) -> dict[str, Any]:
        """The Keras model stays packed until it is used, since unpacking it in a forked worker must fail, and
        `multiprocessing` hangs if that happens while a task is received."""
        return {"run": self.run, "task": self.task, "_lite": self._lite, "_keras_file": self._keras_content()}

    def _keras_content(self) -> bytes:
        if isinstance(file := self._keras_file, bytes):
            return file
        return b"".join(os.pread(file, _CHUNK_BYTES, at) for at in range(0, os.fstat(file).st_size, _CHUNK_BYTES))

    @property
    def engine(self) -> Engine:
        return self._lite or self.predictor

    @property
    def model(self) -> "TextModel":
        refuse_forked_process()
        with _LOADING:
            return self._model

    @functools.cached_property
    def _model(self) -> "TextModel":
        file = self.run.folder / MODEL
        if (
            isinstance(self._keras_file, int)
            and file.exists()
            and os.path.samestat(os.fstat(self._keras_file), file.stat())
        ):
            return self.run.load_model()
        with tempfile.TemporaryDirectory() as scratch:
            (copy := Path(scratch) / MODEL).write_bytes(self._keras_content())
            return self.run.load_model(copy)

    def classes(self, ability: str) -> Classes:
        """The task, or an error that names the `ability` which only a classifier has."""
        if not isinstance(self.task, Classes):
            raise InputError(f"Only a classifier {ability}, and {self.run.folder} is none. Train on texts with labels.")
        return self.task

    def threshold(self, threshold: float | str | None, min_precision: float | None) -> Threshold:
        check_declining(threshold, min_precision)
        if not isinstance(self.task, Classes) and threshold is None and min_precision is None:
            return NO_THRESHOLD
        self.classes("can decline to answer")
        if self._lite and min_precision is None:  # This spares reading the held-out answers.
            return Threshold.of(threshold, self._lite.file.description["least_familiarity"], self._lite.file.labels)
        return self._choose(threshold, min_precision)

    def routing_threshold(self, threshold: float | str | None, min_precision: float | None) -> Threshold:
        """Like `threshold`, but never none. By default it is that of the run's SavedModel, or else 0.5."""
        if threshold is None and min_precision is None:
            threshold, min_precision = self.served_declining().values()
        return self.threshold(0.5 if threshold is None and min_precision is None else threshold, min_precision)

    def served_declining(self) -> dict[str, Any]:
        """The `threshold` and the `min_precision` with which the run's SavedModel was exported."""
        recorded = recorded_exports(self.run.folder).get(SAVED_MODEL, {})
        return {name: recorded.get(name) for name in ("threshold", "min_precision")}

    def answerer(self, threshold: Threshold = NO_THRESHOLD) -> Answerer:
        return self._answerers(threshold)

    def as_read(self, examples: Examples) -> Examples:
        """The examples with their texts as the graph gets them."""
        return dataclasses.replace(examples, texts=self.answerer().read(examples.texts))

    @functools.cached_property
    def predictor(self) -> "Predictor":
        model = self.model
        from tcv_keras.inference.predictor import Predictor

        return Predictor(model)

    @functools.cached_property
    def describer(self) -> "EntityDescriber":
        model = self.model
        from tcv_keras.inference.entities import EntityDescriber

        return EntityDescriber(model.conceptualizer, model.speller)

    @functools.cached_property
    def explainer(self) -> "Explainer":
        predictor = self.predictor
        from tcv_keras.inference.explaining import Explainer

        return Explainer(predictor)

    @functools.cached_property
    def _answerers(self) -> Callable[[Threshold], Answerer]:
        return functools.lru_cache(8)(functools.partial(engine_answerer, self.engine, self.run.config["reader"]))

    @functools.cached_property
    def _choose(self) -> Callable[..., Threshold]:
        from tcv_keras.inference.declining import choose_threshold

        task, held_out = self.classes("can decline to answer"), self.run.held_out(self.engine)
        return functools.cache(functools.partial(choose_threshold, task, held_out, metrics=self.run.metrics))
