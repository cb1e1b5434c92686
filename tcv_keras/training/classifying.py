"""Training a classifier's network, whichever model it is."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.splits import Split
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.metrics import decide, indicator
from tcv_keras.models.task import classes_of
from tcv_keras.training.calibrating import fit_factors
from tcv_keras.training.fitting import Objective
from tcv_keras.training.progress import Epoch
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.vectors.states import NO_STATES, StateSupply


def label_set(split: Split) -> tuple[list[str], bool]:
    """The sorted class names, and whether any text has several."""
    task = classes_of(split)
    return list(task.labels), task.multi_label


def targets_and_weights(
    examples: Examples, labels: Sequence[str], class_weights: str = "none"
) -> tuple[np.ndarray, np.ndarray]:
    targets = indicator(examples.labels or (), labels)
    if class_weights == "none":
        return targets, np.ones(len(targets), np.float32)
    weights = (targets / np.maximum(targets.sum(axis=0), 1)).max(axis=1)
    return targets, weights / weights.mean()


def training_rows(
    train: Examples, labels: Sequence[str], class_weights: str, lessons: TeacherAnswers | None
) -> tuple[Examples, np.ndarray, np.ndarray]:
    """The rows to learn from, which a teacher adds to, with their targets and weights."""
    targets, weights = targets_and_weights(train, labels, class_weights)
    if lessons is None:
        return train, targets, weights
    added = (0, len(lessons.examples) - len(train))
    return lessons.examples, lessons.targets(targets), np.pad(weights, added, constant_values=1)


def class_objective(model: Classifier, supply: StateSupply = NO_STATES) -> Objective:
    def logits(features: Tensors, training: bool) -> tf.Tensor:
        return model.logits(supply.to_features(features), training)

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        # The loss after calibration: raw loss rises with confidence while the decisions still improve.
        _, loss = fit_factors(targets, logits[None], model.multi_label)
        decided = decide(tf.sigmoid(logits).numpy() if model.multi_label else logits, model.multi_label)
        return {"loss": loss, "accuracy": float((decided == targets).all(axis=1).mean())}

    return Objective(logits, model.task.losses, judge, model.encoder.trainable_variables if model.encoder else ())


def calibrate(model: Classifier, dev: Examples, supply: StateSupply = NO_STATES) -> None:
    by_text = supply.to_function(lambda words: tf.transpose(model.scores(words)[0], [1, 0, 2]))
    scores = OverTexts(model.conceptualizer, by_text)(dev.texts)
    truth = indicator(dev.labels or (), model.labels)
    model.calibration.factors.assign(fit_factors(truth, scores.transpose(1, 0, 2), model.multi_label)[0])
