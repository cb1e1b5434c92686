"""Training a classifier's network, whichever model it is."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.metrics import decide, indicator
from tcv_keras.training.calibrating import fit_factors
from tcv_keras.training.fitting import Objective
from tcv_keras.training.journal import Epoch
from tcv_keras.training.lessons import Lessons


def label_set(split: Split) -> tuple[list[str], bool]:
    """The sorted class names, and whether any text has several."""
    rows = [labels for part in (split.train, split.dev, split.test) for labels in part.labels or ()]
    return sorted({label for labels in rows for label in labels}), any(len(labels) != 1 for labels in rows)


def targets_and_weights(
    examples: Examples, labels: Sequence[str], class_weights: str = "none"
) -> tuple[np.ndarray, np.ndarray]:
    targets = indicator(examples.labels or (), labels)
    if class_weights == "none":
        return targets, np.ones(len(targets), np.float32)
    weights = (targets / np.maximum(targets.sum(axis=0), 1)).max(axis=1)
    return targets, weights / weights.mean()


def training_rows(
    train: Examples, labels: Sequence[str], class_weights: str, lessons: Lessons | None
) -> tuple[Examples, np.ndarray, np.ndarray]:
    """The rows to learn from, which a teacher adds to, with their targets and weights."""
    targets, weights = targets_and_weights(train, labels, class_weights)
    if lessons is None:
        return train, targets, weights
    added = (0, len(lessons.examples) - len(train))
    return lessons.examples, lessons.targets(targets), np.pad(weights, added, constant_values=1)


def class_objective(model: Classifier) -> Objective:
    def losses(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        if model.multi_label:
            return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), -1)
        return keras.losses.categorical_crossentropy(targets, logits, from_logits=True)

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        # The loss after calibration: raw loss rises with confidence while the decisions still improve.
        _, loss = fit_factors(targets, logits[None], model.multi_label)
        decided = decide(tf.sigmoid(logits).numpy() if model.multi_label else logits, model.multi_label)
        return {"loss": loss, "accuracy": float((decided == targets).all(axis=1).mean())}

    return Objective(model.logits, losses, judge, model.encoder.trainable_variables if model.encoder else ())


def calibrate(model: Classifier, dev: Examples) -> None:
    scores = OverTexts(model.conceptualizer, lambda words: tf.transpose(model.scores(words)[0], [1, 0, 2]))(dev.texts)
    truth = indicator(dev.labels or (), model.labels)
    model.calibration.factors.assign(fit_factors(truth, scores.transpose(1, 0, 2), model.multi_label)[0])
