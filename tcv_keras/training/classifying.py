"""Training a classifier's network, whichever model it is."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from scipy import optimize, special

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.splits import Split
from tcv_keras.encoders.states import NO_STATES, StateSupply
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.models.base import Classifier
from tcv_keras.models.metrics import decide, indicator
from tcv_keras.models.task import classes_of
from tcv_keras.text.privacy import CountableTexts, countable
from tcv_keras.training.fitting import Objective
from tcv_keras.training.progress import Epoch
from tcv_keras.training.teacher_answers import TeacherAnswers

_PRIOR_EXAMPLES = 4.0  # Keeps the factors moderate when a few development texts are all classified rightly.


def label_set(split: Split) -> tuple[list[str], bool]:
    """The sorted class names, and whether any text has several."""
    task = classes_of(split)
    return list(task.labels), task.multi_label


@dataclasses.dataclass(frozen=True)
class Rows:
    """What a classifier learns from: texts, with targets [rows, classes] and a weight each.

    `written` are those of the texts that people wrote. A teacher's altered copies must not count as further texts.
    """

    texts: Sequence[str]
    targets: np.ndarray
    weights: np.ndarray
    written: Sequence[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, more: "Rows") -> "Rows":
        if not more:
            return self
        arrays = np.concatenate([self.targets, more.targets]), np.concatenate([self.weights, more.weights])
        return Rows([*self.texts, *more.texts], *arrays, [*self.written, *more.written])

    @functools.cached_property
    def counted(self) -> CountableTexts:
        return countable(self.written)


def rows_of(
    examples: Examples, labels: Sequence[str], class_weights: str = "none", lessons: TeacherAnswers | None = None
) -> Rows:
    """The examples as rows to learn from, and after them any that a teacher adds."""
    targets = indicator(examples.labels or (), labels)
    weights = np.ones(len(targets), np.float32)
    if class_weights == "balanced" and examples:
        weights = (targets / np.maximum(targets.sum(axis=0), 1)).max(axis=1)
        weights[weights == 0] = weights.mean()  # A row of no class counts like an average one.
        weights /= weights.mean() or 1
    if examples.weights:
        weights *= np.array(examples.weights, np.float32)
    if lessons is None:
        return Rows(examples.texts, targets, weights, examples.texts)
    weights = np.pad(weights, (0, len(lessons.examples) - len(examples)), constant_values=1)
    return Rows(lessons.examples.texts, lessons.targets(targets), weights, [*examples.texts, *lessons.unlabelled])


def class_objective(model: Classifier, supply: StateSupply = NO_STATES) -> Objective:
    def logits(features: Tensors, training: bool) -> tf.Tensor:
        return model.logits(supply.to_features(features), training)

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        # The loss after calibration: raw loss rises with confidence while the decisions still improve.
        _, loss = fit_factors(targets, logits[None], model.multi_label)
        decided = decide(tf.sigmoid(logits).numpy() if model.multi_label else logits, model.multi_label)
        return {"loss": loss, "accuracy": float((decided == targets).all(axis=1).mean())}

    return Objective(logits, model.task.losses, judge, model.encoder.trainable_variables if model.encoder else ())


def dev_scores(model: Classifier, dev: Examples, supply: StateSupply = NO_STATES) -> tuple[np.ndarray, np.ndarray]:
    """The model's `scores` for the development texts."""

    def by_text(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
        scores, informed = model.scores(words)
        return tf.transpose(scores, [1, 0, 2]), informed

    scores, informed = BatchRunner(model.conceptualizer, supply.to_function(by_text))(dev.texts)
    return scores.transpose(1, 0, 2), informed


def calibrate(
    model: Classifier,
    dev: Examples,
    scores: np.ndarray,
    informed: np.ndarray,
    expected: ArrayLike = 1.0,
    scales: ArrayLike = 1.0,
) -> dict[str, np.ndarray]:
    """Fits the model's calibration to the development rows' `scores`, and returns its answers to those rows.

    Each source's scores are multiplied by one of `scales`, and its factor then starts from one of `expected`.
    """
    scaled = scores * np.reshape(scales, (-1, 1, 1))
    model.calibration.factors.assign(
        fit_factors(model.task.truth(dev), scaled, model.multi_label, expected)[0] * scales
    )
    answers = model.assess_scores(tf.constant(scores, tf.float32), tf.constant(informed))
    return {name: values.numpy() for name, values in answers.items()}


def log_loss(truth: np.ndarray, logits: np.ndarray, multi_label: bool) -> float:
    if multi_label:
        return float((np.logaddexp(0, logits) - truth * logits).sum(axis=1).mean())
    return float(-(truth * special.log_softmax(logits, axis=1)).sum(axis=1).mean())


def fit_factors(
    truth: np.ndarray, scores: np.ndarray, multi_label: bool, expected: ArrayLike = 1.0
) -> tuple[np.ndarray, float]:
    """The factors for scores [sources, texts, classes] with the least log loss, and that loss.

    Few texts move them only a little from the `expected` ones.
    """
    scores = scores.astype(np.float64)

    def loss(factors: np.ndarray) -> float:
        return log_loss(truth, np.tensordot(factors, scores, 1), multi_label)

    found = optimize.minimize(
        lambda factors: loss(factors) + _PRIOR_EXAMPLES * ((factors - expected) ** 2).sum() / 2 / len(truth),
        np.ones(len(scores)),
        bounds=[(0.01, None)] * len(scores),
    )
    return found.x.astype(np.float32), loss(found.x)
