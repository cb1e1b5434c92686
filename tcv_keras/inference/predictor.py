"""Scores a model on examples, and gathers what a person needs to judge it."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.encoders.states import NO_STATES, StateSupply
from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.inference.explaining import concepts_bore
from tcv_keras.inference.review import suspicions
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.models import metrics
from tcv_keras.models.base import Classifier, TextModel

_MISTAKES = 20
_SHOWN_CHARACTERS = 1500
_SHOWN_SCORES = 1500
_WORTH_CHARACTERS = 100_000
_SUSPECT_CHARACTERS, _SUSPECT_LOG_ODDS = 300, 1.0


@dataclasses.dataclass(frozen=True)
class Scored:
    """`truth` and `outputs` are [texts, classes] for a classifier, and [pairs] for relatedness."""

    model: TextModel
    examples: Examples
    truth: np.ndarray
    outputs: np.ndarray
    familiarity: Any = None  # [texts], of a classifier.

    def metrics(self) -> dict[str, Any]:
        return self.model.task.metrics(self.truth, self.outputs)

    def details(self, scorer: "Scorer | None" = None) -> dict[str, Any]:
        """For the report: the worst `mistakes`, with `confusion` and `reliability`, or a `scatter` of scores.

        With a `scorer`, a classifier's mistake shows its concepts only if they bore on the answer.
        """
        model = self.model
        if not isinstance(model, Classifier):
            worst = np.argsort(-np.abs(self.truth - self.outputs), kind="stable")[:_MISTAKES]
            answers = [{"truth": float(self.truth[row]), "predicted": float(self.outputs[row])} for row in worst]
            scatter = np.stack([self.truth, self.outputs], 1)[:: 1 + len(self.truth) // _SHOWN_SCORES]
            return {"scatter": scatter.round(3).tolist(), "mistakes": self._with_texts(worst, answers)}
        decided = metrics.decide(self.outputs, model.multi_label)
        wrong = np.flatnonzero((decided != self.truth).any(axis=1))
        worst = wrong[np.argsort(-np.abs(self.truth - self.outputs).sum(axis=1)[wrong], kind="stable")][:_MISTAKES]
        names = np.array(model.labels)
        answers = [
            {
                "truth": names[self.truth[row] > 0].tolist(),
                "predicted": names[decided[row]].tolist(),
                "probability": float(self.outputs[row].max()),
            }
            for row in worst
        ]
        mistakes = self._with_texts(worst, answers)
        if scorer and len(worst):
            hidden = scorer(self.examples.take(worst), hide_concepts=True).outputs
            for mistake, outputs, plain in zip(mistakes, self.outputs[worst], hidden, strict=True):
                if not concepts_bore(outputs.max(), plain[outputs.argmax()]):
                    mistake["texts"][0]["entities"] = []
        return {
            "labels": list(model.labels),
            "multi_label": model.multi_label,
            "confusion": metrics.confusion(self.truth, self.outputs, model.multi_label).tolist(),
            "reliability": metrics.reliability(self.truth, self.outputs, model.multi_label),
            "precision_by_coverage": metrics.precision_by_coverage(self.truth, self.outputs),
            "mistakes": mistakes,
        }

    def suspects(self) -> list[dict[str, Any]]:
        """The rows whose label a classifier disputes most firmly."""
        model = self.model
        assert isinstance(model, Classifier)
        suspicion = suspicions(self.truth, self.outputs, model.multi_label)
        names, decided = np.array(model.labels), metrics.decide(self.outputs, model.multi_label)
        return [
            {
                "text": self.examples.texts[row][:_SUSPECT_CHARACTERS],
                "truth": names[self.truth[row] > 0].tolist(),
                "predicted": names[decided[row]].tolist(),
                "suspicion": float(suspicion[row]),
            }
            for row in np.argsort(-suspicion, kind="stable")[:_MISTAKES].tolist()
            if suspicion[row] > _SUSPECT_LOG_ODDS
        ]

    def _with_texts(self, rows: np.ndarray, answers: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Adds `texts`: one or two of `EntityDescriber`'s rows, each with the number of `hidden_characters`."""
        texts = self.examples.take(rows).all_texts
        found = EntityDescriber(self.model.conceptualizer).describe(text[:_SHOWN_CHARACTERS] for text in texts)
        shown = [
            row | {"hidden_characters": len(text) - len(row["text"])} for row, text in zip(found, texts, strict=True)
        ]
        return [answer | {"texts": shown[index :: len(rows)]} for index, answer in enumerate(answers)]


def score(model: TextModel, examples: Examples) -> Scored:
    return score_parts(model, examples)[0]


def score_parts(model: TextModel, *parts: Examples, supply: StateSupply = NO_STATES) -> list[Scored]:
    return list(map(Scorer(model, supply), parts))


class Scorer:
    """Scores several sets of examples, tracing the model once."""

    def __init__(self, model: TextModel, supply: StateSupply = NO_STATES) -> None:
        self._model, self._hidden = model, tf.Variable(0, trainable=False)

        def assess(*texts: Words) -> Tensors:
            return model.assess(*(each._replace(hidden=tf.fill(tf.shape(each.ids), self._hidden)) for each in texts))

        self._answer = BatchRunner(model.conceptualizer, supply.to_function(assess), len(model.text_inputs))

    def __call__(self, examples: Examples, hide_concepts: bool = False) -> Scored:
        model = self._model
        truth = model.task.truth(examples)
        self._hidden.assign(int(hide_concepts))
        outputs = self._answer(*examples.text_columns, progress="Scoring")
        return Scored(model, examples, truth, outputs[model.main_output], outputs.get("familiarity"))

    def worth_of_knowledge(self, scored: Scored) -> dict[str, float]:
        """The main metric on an even sample of what was `scored`, with the concepts and with all of them hidden."""
        task, metric = self._model.task, scored.examples.main_metric
        rows = range(0, len(scored.examples), 1 + sum(map(len, scored.examples.all_texts)) // _WORTH_CHARACTERS)
        hidden = self(scored.examples.take(rows), hide_concepts=True)
        return {
            "examples": len(rows),
            "with_concepts": task.metrics(hidden.truth, scored.outputs[rows])[metric],
            "concepts_hidden": hidden.metrics()[metric],
        }
