"""Fits the factors of the `Calibration` layer."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

_PRIOR_EXAMPLES = 4.0  # Keeps the factors moderate when a few development texts are all classified rightly.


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
