"""What runs a model over Python strings. Keras is one engine, and LiteRT with the run's TFLite file is the other."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.inference.verdicts import Judge, Threshold
from tcv_keras.scoring.task import Classes, Task

Arrays = dict[str, np.ndarray]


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


class Engine(abc.ABC):
    """Works in batches, and threads may share it. A model of pairs takes two columns of texts, and any other one."""

    task: Task

    @abc.abstractmethod
    def describe(self, threshold: Threshold) -> dict[str, Any]:
        """All that a client needs in order to turn `answer_tensors` into answers."""

    @abc.abstractmethod
    def observe(self, rows: Sequence[Sequence[str]]) -> list[Arrays]:
        """For each text or pair, the outputs of the `AnswerGraph` that are the same at every threshold."""

    @abc.abstractmethod
    def assess(self, *columns: Sequence[str], progress: str | None = None) -> Arrays:
        """The model's main output, and a classifier's `familiarity`. `progress` is the title of a bar."""

    @abc.abstractmethod
    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """The texts' vectors [texts, width]."""

    def answer_tensors(self, threshold: Threshold, rows: Sequence[Sequence[str]]) -> list[Arrays]:
        """All the outputs of the `AnswerGraph` for each text or pair."""
        observed = self.observe(rows) if rows else []
        if not (observed and isinstance(self.task, Classes)):
            return observed
        judged = observed[0].keys() & {"probabilities", "familiarity", "is_empty", "is_markup"}
        verdicts = Judge(self.task)({name: np.stack([own[name] for own in observed]) for name in judged}, threshold)
        return [own | {name: values[at] for name, values in verdicts.items()} for at, own in enumerate(observed)]

    def outputs(self, *columns: Sequence[str], **options: Any) -> np.ndarray:
        """The main output alone: probabilities, scores or vectors."""
        return self.assess(*columns, **options)[self.task.main_output]

    def score(self, examples: Examples, **options: Any) -> Scored:
        found = self.assess(*examples.text_columns, progress="Scoring", **options)
        return Scored(self.task, examples, found[self.task.main_output], found.get("familiarity"))
