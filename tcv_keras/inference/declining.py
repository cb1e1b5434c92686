"""When a classifier should not answer: the threshold, how it is chosen, and what it is worth."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.inference.engine import Scored
from tcv_keras.inference.verdicts import NO_THRESHOLD, Judge, Threshold
from tcv_keras.scoring.metrics import decide, top_answers
from tcv_keras.scoring.task import UNKNOWN_TEXT, Classes
from tcv_keras.tables.labels import NO_CLASS, label_key

_LOG = logging.getLogger(__name__)
# A text is unfamiliar if its familiarity is below that of all but this share of the rightly answered held-out texts.
_UNFAMILIAR_SHARE = 0.03
_ROUNDING = 1e-4  # Texts that tie at that share are familiar in every runtime, however it rounds.
# Many thresholds are tried, so at 0.95 a promised precision was missed about as often as one time in ten.
_CONFIDENCE = 0.975
# These multiples of the number of held-out texts are tried, to tell the user how many a precision needs.
_GROWTHS = 1.05 ** np.arange(1, 100)
_TRIED = 200


class PrecisionNotShown(InputError):
    """The held-out texts do not show the precision that was asked for. They do show `most`."""

    def __init__(self, message: str, most: float = 0.0) -> None:
        super().__init__(message)
        self.most = most


def choose_threshold(
    task: Classes,
    held_out: HeldOut,
    threshold: float | None,
    min_precision: float | None,
    metrics: Mapping[str, Any] | None = None,
) -> Threshold:
    """Takes the given `threshold`, if any, or finds the lowest at which the held-out answers show `min_precision`.

    The run's `metrics` let a refusal say what would help.
    """
    if min_precision is None:
        return Threshold(threshold, _least_familiarity(task, held_out.for_thresholds()))
    chosen, evidence, at = threshold_for_precision(task, held_out, min_precision, metrics)
    _LOG.info("Answering from a probability of %.3f. %s", chosen.probability, evidence.describe(at))
    return chosen


def threshold_for_precision(
    task: Classes, held_out: HeldOut, min_precision: float, metrics: Mapping[str, Any] | None = None
) -> tuple[Threshold, "Evidence", int]:
    """The lowest threshold that shows the precision, the evidence for that, and its place in the evidence."""
    if not (held_out := held_out.for_thresholds()):
        raise PrecisionNotShown(
            f"This run had no examples to hold out, so its precision is unknown. Give {option('threshold')}."
        )
    least = _least_familiarity(task, held_out)
    if not held_out.test_is_checked:  # A repeated text is no further evidence, unless it recurs in a random sample.
        held_out = held_out.take(np.unique(held_out.examples.copy_groups()))
    evidence = Evidence.of(task, held_out, least)
    shown = np.flatnonzero(evidence.precisions() >= min_precision)
    if not len(shown):
        raise _refusal(evidence, min_precision, len(held_out), metrics or {})
    return Threshold(float(evidence.thresholds[shown[-1]]), least, min_precision), evidence, int(shown[-1])


def _least_familiarity(task: Classes, held_out: HeldOut) -> float:
    if held_out:
        truth = task.truth(held_out.examples) * ~Judge(task).is_no_class
        is_usual = (top_answers(truth, held_out.outputs)[1] > 0) & (held_out.familiarity > UNKNOWN_TEXT)
        if is_usual.any():
            return float(np.quantile(held_out.familiarity[is_usual], _UNFAMILIAR_SHARE)) - _ROUNDING
    return NO_THRESHOLD.familiarity


def closest_threshold(
    task: Classes, held_out: HeldOut, threshold: float | None, min_precision: float | None
) -> Threshold:
    """Like `choose_threshold`, but warns and settles for the highest precision that the held-out answers show."""
    try:
        return choose_threshold(task, held_out, threshold, min_precision)
    except PrecisionNotShown as refusal:
        message = "The new SavedModel declines texts as the old one did, but at a precision of %g, not %g."
        _LOG.warning(message, refusal.most, min_precision)
        return choose_threshold(task, held_out, None if refusal.most else 0.0, refusal.most or None)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """For each possible threshold, the highest first: how many labels it lets through, and how many are right."""

    thresholds: np.ndarray
    given: np.ndarray
    right: np.ndarray
    expected: np.ndarray  # This many would be right if the chance of that rose smoothly with the probability.
    is_checked: bool  # This is true if the texts are a random sample of real traffic.
    texts: int

    @classmethod
    def of(cls, task: Classes, held_out: HeldOut, least_familiarity: float) -> "Evidence":
        judge, assessed = Judge(task), {"probabilities": held_out.outputs, "familiarity": held_out.familiarity}
        is_right = task.truth(held_out.examples) @ judge.covers > 0
        probabilities = held_out.outputs @ judge.covers
        if len(judge.names) == len(task.labels):
            is_given = judge.given(assessed, Threshold(0.0, least_familiarity))
            is_given &= decide(probabilities, task.multi_label)
            negated, place = np.unique(-probabilities[is_given], return_inverse=True)
            chances = _smoothed(probabilities[is_given], is_right[is_given])
            given, right, expected = (np.bincount(place, each).cumsum() for each in (None, is_right[is_given], chances))
            return cls(-negated, given, right, expected, held_out.test_is_checked, len(held_out))
        # A higher threshold may turn an answer into its branch, so each threshold is tried by itself.
        quantiles = np.quantile(held_out.outputs.max(axis=1), np.linspace(0, 1, _TRIED), method="lower")
        thresholds = np.unique(quantiles)[::-1]
        answers = (judge.given(assessed, Threshold(float(each), least_familiarity)) for each in thresholds)
        totals, right = np.transpose([(mask.sum(), is_right[mask].sum()) for mask in answers])
        return cls(thresholds, totals, right, right, held_out.test_is_checked, len(held_out))

    def lower_bounds(self, growth: float = 1.0) -> np.ndarray:
        """Clopper and Pearson's bound on each precision, if there were `growth` times as many texts like these."""
        wrong = self.given - self.right
        return np.nan_to_num(scipy.special.betaincinv(growth * self.right, growth * wrong + 1, 1 - _CONFIDENCE))

    def precisions(self, growth: float = 1.0) -> np.ndarray:
        """The precision that each threshold is trusted to give.

        Checked texts are what the model will meet, and too dear to collect by the thousand. They give the expected
        precision, with one more answer counted as wrong. Other texts only resemble the traffic, and must show a bound.
        """
        return growth * self.expected / (growth * self.given + 1) if self.is_checked else self.lower_bounds(growth)

    def describe(self, at: int) -> str:
        kind = "checked" if self.is_checked else "held-out"
        found = f"On {self.texts:,} {kind} texts, {self.right[at]:,.0f} of {self.given[at]:,.0f} labels are then right."
        if self.is_checked:
            return f"{found} By chance, the true precision may be as low as {self.lower_bounds()[at]:.2f}."
        return f"{found} This precision holds only for texts like the training texts."


def _smoothed(probabilities: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Each answer's chance of being right, by Platt's scaling. One unlucky mistake then moves a threshold less."""
    if is_right.all() or not is_right.any():
        return is_right.astype(float)
    from sklearn.linear_model import LogisticRegression

    odds = scipy.special.logit(probabilities.astype(float).clip(1e-3, 1 - 1e-3))[:, None]
    return LogisticRegression(C=100).fit(odds, is_right).predict_proba(odds)[:, 1]


def _refusal(evidence: Evidence, min_precision: float, texts: int, metrics: Mapping[str, Any]) -> PrecisionNotShown:
    """The error for a precision that no threshold reaches. It names the highest one, and what would help."""
    most = math.floor(100 * evidence.precisions().max(initial=0)) / 100
    growth = next((each for each in _GROWTHS if (evidence.precisions(each) >= min_precision).any()), None)
    if changed := metrics.get("update", {}).get("answers", {}).get("changed"):
        advice = f"correct the old labels and train again: the update changed the answers to {changed:,} of them"
    elif growth is None:
        advice = "train a better model: more held-out texts like these would not show it"
    elif evidence.is_checked:
        advice = f"check about {math.ceil((growth - 1) * texts):,} more texts of real traffic"
    else:
        rows = metrics.get("rows", {})
        labelled = metrics.get("learned_rows") or rows.get("train", 0) + rows.get("dev", 0)
        more, more_labelled = (math.ceil((growth - 1) * count) for count in (texts, max(labelled, texts)))
        advice = f"train with about {more_labelled:,} more labelled texts, to hold out {more:,} more"
    kind = "checked" if evidence.is_checked else "held-out"
    cause = f"The {texts:,} {kind} texts show a precision of {most:g} at most, not {min_precision:g}."
    lower = option("min_precision", most) if most else option("threshold")
    return PrecisionNotShown(f"{cause} Give {lower}, or {advice}.", most)


def score_declining(scored: Scored, threshold: Threshold) -> dict[str, Any]:
    """The usual metrics of the texts that have one of the model's classes, and what the threshold does to all.

    `precision` is the share of the given labels that are right.
    """
    task, examples, probabilities, familiarity = scored.task, scored.examples, scored.outputs, scored.familiarity
    if examples.labels is None or not isinstance(task, Classes):
        raise InputError("This model cannot be scored on this data. Give it texts with labels.")
    known, judge = set(map(label_key, task.labels)) - {NO_CLASS}, Judge(task)
    own_labels = [tuple(label for label in row if label_key(label) in known) for row in examples.labels]
    has_class = np.array(list(map(bool, own_labels)))
    if not has_class.any():
        raise InputError("No text has one of the model's labels. Add some that do, or name the right column.")
    outputs = {"probabilities": probabilities, "familiarity": familiarity}
    truth = task.truth(dataclasses.replace(examples, labels=own_labels)) > 0
    given, is_right = judge.given(outputs, threshold), truth @ judge.covers > 0
    answered = given.sum(axis=1) > 0
    figures: dict[str, Any] = {
        "threshold": threshold.probability,
        "coverage": float(answered[has_class].mean()),
        "precision": _share(is_right[given]),
    }
    if len(judge.names) > len(task.labels):
        figures["branch_answers"] = int(given[:, len(task.labels) :].sum())
    if task.multi_label:
        figures |= {
            "recall": _share(given[truth]),
            "whole_answers_right": _share(np.all((given == truth)[answered], axis=1)),
            "per_label": {
                label: {"given": int(own.sum()), "precision": _share(true[own]), "recall": _share(own[true])}
                for label, own, true in zip(task.labels, given.T, truth.T, strict=True)
            },
        }
    if not has_class.all():
        from sklearn.metrics import roc_auc_score

        outside = probabilities @ judge.is_no_class
        figures["no_class"] = {
            "examples": int((~has_class).sum()),
            "labels": sorted(
                {label for row in examples.labels for label in row if label_key(label) not in known} - {NO_CLASS}
            ),
            "answered": float(answered[~has_class].mean()),
            "auroc": float(roc_auc_score(has_class, 1 - outside if judge.is_no_class.any() else familiarity)),
            "accuracy_of_all": float(
                np.where(has_class, (given[:, : truth.shape[1]] == truth).all(axis=1), ~answered).mean()
            ),
        }
    return figures | task.metrics(truth[has_class].astype(np.float32), probabilities[has_class])


def _share(mask: np.ndarray) -> float | None:
    return float(mask.mean()) if len(mask) else None
