"""Runs a Keras model over Python strings. Scoring and teaching use it directly, and it is the `Answerer`'s engine."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.inference.answer_graph import AnswerGraph
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.models.base import TextModel
from tcv_keras.models.task import Task
from tcv_keras.text.tokens import whole_characters


@dataclasses.dataclass(frozen=True)
class Scored:
    """Examples with a model's answers. `outputs` are [texts, classes] for a classifier, and [pairs] for relatedness."""

    task: Task
    examples: Examples
    outputs: np.ndarray
    familiarity: Any = None  # A classifier gives one number for each text.

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self.task.truth(self.examples)

    def metrics(self) -> dict[str, Any]:
        return self.task.metrics(self.truth, self.outputs)


class Predictor:
    """Works in batches, and threads may share it. A model of pairs takes two columns of texts, and any other one."""

    def __init__(self, model: TextModel) -> None:
        self.model, self.task, self.graph = model, model.task, AnswerGraph(model)
        runner = functools.partial(BatchRunner, model, has_encoder=model.pads)
        self._assess = runner(model.assess, len(model.text_inputs))
        self._observe = runner(self.graph.observe, len(model.text_inputs))
        self._vectors = runner(model.vector)

    def answer_tensors(self, threshold: Threshold, rows: Sequence[Sequence[str]]) -> list[dict[str, np.ndarray]]:
        """The outputs of the `AnswerGraph` for each text or pair."""
        columns = [list(map(whole_characters, column)) for column in zip(*rows, strict=True)]
        found: dict[int, dict[str, np.ndarray]] = {}
        for places, observed in self._observe.batches(*columns) if rows else ():
            decided = tf.nest.map_structure(np.asarray, self.graph.decide(observed, threshold))
            found |= {row: {name: values[at] for name, values in decided.items()} for at, row in enumerate(places)}
        return [found[row] for row in range(len(rows))]

    def trace(self) -> None:
        """Builds the graph of `answer_tensors` now, which would otherwise hold up one of the first calls."""
        self._observe.trace()

    def assess(self, *columns: Sequence[str], **options: Any) -> dict[str, np.ndarray]:
        """The model's main output, and a classifier's `familiarity`.

        The `options` are those of `BatchRunner`: a title for the `progress` bar, and the concepts to keep `hidden`.
        """
        return self._assess(*columns, **options)

    def outputs(self, *columns: Sequence[str], **options: Any) -> np.ndarray:
        """The main output alone: probabilities, scores or vectors."""
        return self.assess(*columns, **options)[self.task.main_output]

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self._vectors(texts)

    def score(self, examples: Examples, **options: Any) -> Scored:
        found = self.assess(*examples.text_columns, progress="Scoring", **options)
        return Scored(self.task, examples, found[self.task.main_output], found.get("familiarity"))
