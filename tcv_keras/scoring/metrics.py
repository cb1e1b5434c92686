"""Scores for classes and for relatedness."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcv_keras.errors import InputError, option

CALIBRATION_BINS = 10


def indicator(labels: Sequence[tuple[str, ...]], names: Sequence[str]) -> np.ndarray:
    """Gives a matrix [texts, classes] that is 1 where a text has a label."""
    column = {name: index for index, name in enumerate(names)}
    truth = np.zeros((len(labels), len(names)), np.float32)
    for row, own in enumerate(labels):
        if unknown := [label for label in own if label not in column]:
            raise InputError(
                f"The model has no label {unknown[0]!r}. Correct or remove such rows; "
                f"it has {', '.join(map(repr, names[:12]))}. "
                f"With {option('min_precision')} or {option('threshold')}, they count as no class."
            )
        truth[row, [column[label] for label in own]] = 1
    return truth


def decide(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """Marks [texts, classes] each text's likeliest class, or with `multi_label` every class of at least a half."""
    if multi_label:
        return probabilities >= 0.5
    return np.arange(probabilities.shape[1]) == probabilities.argmax(1)[:, None]


def top_answers(truth: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each text's likeliest label, and 1 where that label is right."""
    return probabilities.max(axis=1), truth[np.arange(len(truth)), probabilities.argmax(axis=1)]


def precision_by_coverage(truth: np.ndarray, probabilities: np.ndarray) -> list[list[float]]:
    """Up to 100 points: the share of texts answered, the share of those that are right, and the threshold."""
    probability, is_right = top_answers(truth, probabilities)
    order = np.argsort(-probability, kind="stable")
    right = np.cumsum(is_right[order])
    counts = np.unique(np.ceil(np.linspace(0.01, 1, 100) * len(right)).astype(int))
    points = counts / len(right), right[counts - 1] / counts, probability[order][counts - 1]
    return np.stack(points, 1).round(4).tolist()


def reliability(truth: np.ndarray, probabilities: np.ndarray, multi_label: bool) -> list[dict[str, float]]:
    """Mean confidence and share correct in equal bins of the top probability, or of every label's."""
    asked = np.ones_like(truth, bool) if multi_label else decide(probabilities, False)
    confidence, correct = probabilities[asked], truth[asked]
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        {
            "confidence": float(confidence[rows].mean()),
            "accuracy": float(correct[rows].mean()),
            "count": int(rows.sum()),
        }
        for rows in (bins == index for index in np.unique(bins))
    ]


def class_metrics(
    truth: np.ndarray, probabilities: np.ndarray, names: Sequence[str], multi_label: bool
) -> dict[str, Any]:
    """With several labels, accuracy asks for the whole set. Macro-F1 is over the classes present or predicted."""
    from sklearn import metrics  # Importing it takes a second, which predicting need not spend.

    decided = decide(probabilities, multi_label)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, decided, zero_division=0)
    bins = reliability(truth, probabilities, multi_label)
    gaps = [abs(each["confidence"] - each["accuracy"]) for each in bins]
    return {
        "accuracy": float((decided == truth).all(axis=1).mean()),
        "macro_f1": float(f1[(support > 0) | decided.any(axis=0)].mean()),
        "micro_f1": float(metrics.f1_score(truth, decided, average="micro", zero_division=0)),
        "ece": float(np.average(gaps, weights=[each["count"] for each in bins])),
        "examples": len(truth),
        "per_class": {
            name: {
                "precision": float(precision[at]),
                "recall": float(recall[at]),
                "f1": float(f1[at]),
                "support": int(support[at]),
            }
            for at, name in enumerate(names)
        },
    }


def confusion(truth: np.ndarray, probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """Counts [true class, predicted class]."""
    return truth.astype(int).T @ decide(probabilities, multi_label).astype(int)


def difference_interval(
    is_right: np.ndarray, was_right: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """A 95% interval for the gain in accuracy between two sets of answers to the same texts (Bonett and Price 2012).

    It is wider as far as the near copies in one of the `groups` changed together.
    """
    changes = is_right.astype(int) - was_right
    design_effect = 1 if groups is None else (np.bincount(groups, changes) ** 2).sum() / max(abs(changes).sum(), 1)
    count = len(is_right) + 2
    gained, lost = (float(marks.sum() + 1) / count for marks in (is_right & ~was_right, was_right & ~is_right))
    margin = 1.96 * float(max(design_effect, 1) * (gained + lost - (gained - lost) ** 2) / count) ** 0.5
    return max(gained - lost - margin, -1.0), min(gained - lost + margin, 1.0)


def relatedness_metrics(truth: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """Computes equations 14 to 16 of the TCV paper. A correlation with something constant counts as 0."""
    from scipy import stats

    varies = np.ptp(truth) > 0 and np.ptp(scores) > 0
    return {
        "pearson": float(stats.pearsonr(truth, scores).statistic) if varies else 0.0,
        "spearman": float(stats.spearmanr(truth, scores).statistic) if varies else 0.0,
        "mse": float(np.mean((truth - scores) ** 2)),
        "examples": len(truth),
    }
