"""A run whose Keras model is loaded, with the parts that answer from it. Each part is built when it is first used."""

import dataclasses
import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from tcv_keras.answering.answerer import Answerer
from tcv_keras.answering.engines import model_answerer
from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.inference.declining import choose_threshold
from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.inference.explaining import Explainer
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.plan.options import check_declining
from tcv_keras.process.threads import refuse_forked_process
from tcv_keras.runs.run import Run


class LoadedRun:
    def __init__(self, folder: str | Path) -> None:
        self.run = Run(folder)
        refuse_forked_process()
        self._model: TextModel | bytes = self.run.load_model()

    def __getstate__(self) -> dict[str, Any]:
        """Traced functions are left out. The model stays packed until it is used, since unpacking it in a forked
        worker must fail, and `multiprocessing` hangs if that happens while a task is received."""
        return {"run": self.run, "_model": self._model if isinstance(self._model, bytes) else pickle.dumps(self._model)}

    @property
    def model(self) -> TextModel:
        refuse_forked_process()
        if isinstance(self._model, bytes):
            self._model = pickle.loads(self._model)
        return cast(TextModel, self._model)

    def classifier(self, ability: str) -> Classifier:
        """The model, or an error that names the `ability` which only a classifier has."""
        if not isinstance(self.model, Classifier):
            raise InputError(f"Only a classifier {ability}, and {self.run.folder} is none. Train on texts with labels.")
        return self.model

    def threshold(self, threshold: float | None, min_precision: float | None) -> Threshold:
        check_declining(threshold, min_precision)
        is_wanted = isinstance(self.model, Classifier) or threshold is not None or min_precision is not None
        return self._choose(threshold, min_precision) if is_wanted else NO_THRESHOLD

    def answerer(self, threshold: Threshold = NO_THRESHOLD) -> Answerer:
        return self._answerers(threshold)

    def as_read(self, examples: Examples) -> Examples:
        """The examples with their texts as the graph gets them."""
        return dataclasses.replace(examples, texts=self.answerer().read(examples.texts))

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model)

    @functools.cached_property
    def describer(self) -> EntityDescriber:
        return EntityDescriber(self.model.conceptualizer, self.model.speller)

    @functools.cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.predictor)

    @functools.cached_property
    def _answerers(self) -> Callable[[Threshold], Answerer]:
        return functools.lru_cache(8)(functools.partial(model_answerer, self.predictor, self.run.config["reader"]))

    @functools.cached_property
    def _choose(self) -> Callable[..., Threshold]:
        task, held_out = self.classifier("can decline to answer").task, self.run.held_out(self.predictor)
        return functools.cache(functools.partial(choose_threshold, task, held_out, metrics=self.run.metrics))
