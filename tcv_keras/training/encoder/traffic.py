"""A correction to the default classifier's logits, fitted on the texts of --checked.

Real texts differ from tidy training texts, come in other shares, and often have no class. A logistic regression on top
of the finished model learns that. It is quick enough to cross-validate, so each checked text also gets an answer from a
correction that has not seen it. Thresholds and scores rest on those answers.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import optimize, sparse, special

from tcv_keras.data.splits import folds_by_text
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.class_scores import TrafficScores
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.models.vocabulary import as_shipped
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.training.classifying import Labelled
from tcv_keras.training.linear import LinearTrainer

_FOLDS = 10
_STEPS = 60
# These are the penalties on the squares of the weights, of the biases, and of the scale's distance from 1.
_WEIGHT_PENALTY, _BIAS_PENALTY, _SCALE_PENALTY = 0.1, 1.0, 4.0
_NO_CLASS_PENALTY = 0.01  # Training may have seen no text of no class, so that bias must be free to go far.


class Correction(NamedTuple):
    """Maps logits and features to `scale * logits + bias + features @ weights`."""

    scale: float
    bias: np.ndarray
    weights: np.ndarray

    def apply(self, logits: np.ndarray, features: sparse.csr_array) -> np.ndarray:
        return self.scale * logits + self.bias + features @ self.weights


def fit_correction(
    logits: np.ndarray, features: sparse.csr_array, targets: np.ndarray, bias_penalties: np.ndarray
) -> Correction:
    classes = targets.shape[1]
    penalties = np.concatenate(
        [[_SCALE_PENALTY], bias_penalties, np.full(features.shape[1] * classes, _WEIGHT_PENALTY)]
    )

    def unpacked(values: np.ndarray) -> Correction:
        return Correction(1 + values[0], values[1 : 1 + classes], values[1 + classes :].reshape(-1, classes))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(unpacked(values).apply(logits, features), axis=1)
        errors = np.exp(logs) - targets
        gradient = np.concatenate([[(errors * logits).sum()], errors.sum(axis=0), (features.T @ errors).ravel()])
        return penalties @ values**2 / 2 - (targets * logs).sum(), gradient + penalties * values

    found = optimize.minimize(loss, np.zeros(len(penalties)), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return unpacked(found.x)


def fitted_to_traffic(model: TunedClassifier, checked: Labelled) -> tuple[TunedClassifier, dict[str, np.ndarray]]:
    """The corrected model, and the answer that each checked text got while its fold was held out."""

    shipped = as_shipped(model)

    def read(words: Words) -> tuple[tf.Tensor, ...]:
        words = shipped.read_once(words)
        scores, informed = shipped.pooled(words)[:2]
        return shipped.calibration.logits(scores), shipped.vector(words), informed

    logits, vectors, informed = BatchRunner(shipped, read, has_encoder=True)(checked.texts, progress="Reading")
    linear = LinearTrainer(model.conceptualizer, multi_label=False, characters=True, beside_encoder=True)
    units, idf, runs = linear.features("characters", checked)
    features = sparse.hstack([sparse.csr_array(vectors), runs], "csr")
    penalties = np.where(np.array(model.labels) == NO_CLASS, _NO_CLASS_PENALTY, _BIAS_PENALTY)

    held_out, folds = np.zeros_like(logits), folds_by_text(checked.texts, _FOLDS)
    for fold in np.unique(folds):
        rest, own = folds != fold, folds == fold
        correction = fit_correction(logits[rest], features[rest], checked.targets[rest], penalties)
        held_out[own] = correction.apply(logits[own], features[own])

    scale, bias, weights = fit_correction(logits, features, checked.targets, penalties)
    kernel, run_weights = np.split(weights, [vectors.shape[1]])
    traffic = TrafficScores(kernel, bias, UnitPool(units, idf, run_weights, distinct=True))
    corrected = model.replace(traffic=traffic, none_logit=None)  # Real texts have shown how likely no class is.
    corrected.calibration.factors.assign([*(scale * model.calibration.factors.numpy()), 1.0])
    as_sources = np.stack([*[np.zeros_like(held_out)] * model.calibration.sources, held_out])
    answers = corrected.assess_scores(tf.constant(as_sources), tf.constant(informed))
    return corrected, {name: values.numpy() for name, values in answers.items()}
