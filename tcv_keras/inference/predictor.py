"""The engine that runs a Keras model. It can also hide an entity's concepts, which explanations need."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcv_keras.inference.answer_graph import AnswerGraph
from tcv_keras.inference.engine import Arrays, Engine
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.models.base import TextModel
from tcv_keras.text.tokens import whole_characters


class Predictor(Engine):
    def __init__(self, model: TextModel) -> None:
        self.model, self.task, self.graph = model, model.task, AnswerGraph(model)
        runner = functools.partial(BatchRunner, model, has_encoder=model.pads)
        self._assess = runner(model.assess, len(model.text_inputs))
        self._observe = runner(self.graph.observe, len(model.text_inputs))
        self._vectors = runner(model.vector)

    def describe(self, threshold: Threshold) -> dict[str, Any]:
        return self.graph.describe(threshold)

    def observe(self, rows: Sequence[Sequence[str]]) -> list[Arrays]:
        columns = [list(map(whole_characters, column)) for column in zip(*rows, strict=True)]
        found: dict[int, Arrays] = {}
        for places, observed in self._observe.batches(*columns):
            found |= {row: {name: values[at] for name, values in observed.items()} for at, row in enumerate(places)}
        return [found[row] for row in range(len(rows))]

    def assess(self, *columns: Sequence[str], progress: str | None = None, **options: Any) -> Arrays:
        """The further `options` are those of `BatchRunner`, such as the concepts to keep `hidden`."""
        return self._assess(*columns, progress=progress, **options)

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self._vectors(texts)

    def trace(self) -> None:
        """Builds the graph of `observe` now, which would otherwise hold up one of the first calls."""
        self._observe.trace()
