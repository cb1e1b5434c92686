"""What the classifiers share in training: their rows, their objective and their calibration."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from scipy import optimize, special

from tcv_keras.data.examples import Examples
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.models.base import Classifier
from tcv_keras.scoring.metrics import decide
from tcv_keras.scoring.task import Classes
from tcv_keras.text.privacy import UniqueTexts, masked_unique_texts
from tcv_keras.training.distilling import TeacherAnswers
from tcv_keras.training.progress import Epoch

# The expected factors count like this many texts. That keeps them moderate if a few texts are all answered rightly.
_PRIOR_EXAMPLES = 4.0


@dataclasses.dataclass(frozen=True)
class Labelled:
    """What a classifier learns from: texts, with targets [rows, classes] and a weight each.

    `written` are those of the texts that people wrote. A teacher's altered copies must not count as further texts.
    """

    texts: Sequence[str]
    targets: np.ndarray
    weights: np.ndarray
    written: Sequence[str]

    @classmethod
    def of(
        cls, examples: Examples, task: Classes, class_weights: str = "none", taught: TeacherAnswers | None = None
    ) -> "Labelled":
        """The examples, and after them any texts that a teacher has answered."""
        targets = task.truth(examples)
        weights = np.ones(len(targets), np.float32)
        if class_weights == "balanced" and targets.any():
            weights = (targets / np.maximum(targets.sum(axis=0), 1)).max(axis=1)
            weights[weights == 0] = weights.mean()  # A row of no class counts like an average one.
            weights /= weights.mean()
        if examples.weights:
            weights *= np.array(examples.weights, np.float32)
        if taught is None:
            return cls(examples.texts, targets, weights, examples.texts)
        weights = np.pad(weights, (0, len(taught.examples) - len(examples)), constant_values=1)
        return cls(taught.examples.texts, taught.targets(targets), weights, [*examples.texts, *taught.unlabelled])

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, more: "Labelled") -> "Labelled":
        arrays = np.concatenate([self.targets, more.targets]), np.concatenate([self.weights, more.weights])
        return Labelled([*self.texts, *more.texts], *arrays, [*self.written, *more.written])

    @functools.cached_property
    def counted(self) -> UniqueTexts:
        return masked_unique_texts(self.written)


def judge_classes(task: Classes, targets: np.ndarray, logits: np.ndarray) -> Epoch:
    """The loss is taken after calibration, because the raw loss rises with confidence while answers still improve."""
    _, loss = fit_factors(targets, logits[None], task.multi_label)
    decided = decide(special.expit(logits) if task.multi_label else logits, task.multi_label)
    return {"loss": loss, "accuracy": float((decided == targets).all(axis=1).mean())}


def dev_scores(model: Classifier, dev: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The model's `scores` for the development texts."""

    def by_text(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
        scores, informed = model.pooled(words)[:2]
        return tf.transpose(scores, [1, 0, 2]), informed

    scores, informed = BatchRunner(model, by_text)(dev.texts)
    return scores.transpose(1, 0, 2), informed


def calibrate(
    model: Classifier,
    dev: Examples,
    scores: np.ndarray,
    informed: np.ndarray,
    scales: ArrayLike = 1.0,
) -> dict[str, np.ndarray]:
    """Fits the model's calibration to the development rows' `scores`, and returns its answers to those rows.

    Each source's factor starts from one of `scales`.
    """
    factors, _ = fit_factors(model.task.truth(dev), scores * np.reshape(scales, (-1, 1, 1)), model.multi_label)
    model.calibration.factors.assign(factors * scales)
    return answers_of(model, scores, informed)


def answers_of(model: Classifier, scores: np.ndarray, informed: np.ndarray) -> dict[str, np.ndarray]:
    answers = model.assess_scores(tf.constant(scores, tf.float32), tf.constant(informed))
    return {name: values.numpy() for name, values in answers.items()}


def fit_factors(
    truth: np.ndarray, scores: np.ndarray, multi_label: bool, expected: ArrayLike = 1.0
) -> tuple[np.ndarray, float]:
    """Returns the factors for scores [sources, texts, classes] that have the least log loss, and that loss.

    A few texts move the factors only a little from the `expected` ones.
    """
    scores = scores.astype(np.float64)

    def loss(factors: np.ndarray) -> float:
        logits = np.tensordot(factors, scores, 1)
        if multi_label:
            return float((np.logaddexp(0, logits) - truth * logits).sum(axis=1).mean())
        return float(-(truth * special.log_softmax(logits, axis=1)).sum(axis=1).mean())

    found = optimize.minimize(
        lambda factors: loss(factors) + _PRIOR_EXAMPLES * ((factors - expected) ** 2).sum() / 2 / len(truth),
        np.ones(len(scores)),
        bounds=[(0.01, None)] * len(scores),
    )
    return found.x.astype(np.float32), loss(found.x)


def as_sure_as(wanted: np.ndarray, logits: np.ndarray, multi_label: bool) -> float:
    """The factor with which `logits` [texts, classes] give answers that are as sure, on average, as `wanted` do."""

    def sureness(values: np.ndarray) -> float:
        return special.expit(abs(values)).mean() if multi_label else special.softmax(values, axis=1).max(axis=1).mean()

    found = optimize.minimize_scalar(lambda log: abs(sureness(np.exp(log) * logits) - sureness(wanted)), bounds=(-3, 3))
    return float(np.exp(found.x))
