"""When a classifier should not answer: the threshold, how it is chosen, and what it is worth."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from tcv_keras.data.examples import Examples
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
_MOST_ADVISED_TEXTS = 2000  # Nobody is told to label more texts than this for a precision.
# A class is in the way if it has this share of the labels, is this much less often right, and that is no chance.
_LEAST_SHARE, _LEAST_GAP, _SIGNIFICANCE = 0.1, 0.15, 0.01
_PRECISIONS = (0.8, 0.9, 0.95, 0.99)


class PrecisionNotShown(InputError):
    """The held-out texts do not show the precision that was asked for. They do show `most`."""

    def __init__(self, message: str, most: float = 0.0) -> None:
        super().__init__(message)
        self.most = most


def choose_threshold(
    task: Classes,
    held_out: HeldOut,
    threshold: float | str | None,
    min_precision: float | None,
    metrics: Mapping[str, Any] | None = None,
) -> Threshold:
    """Takes the given `threshold`, if any, or finds the lowest at which the held-out answers show `min_precision`.

    The run's `metrics` let a refusal say what would help.
    """
    if min_precision is None:
        return Threshold.of(threshold, _least_familiarity(task, held_out.for_thresholds()), task.labels)
    chosen, evidence, at = threshold_for_precision(task, held_out, min_precision, metrics)
    own = "".join(f", and for {label!r} of {least:.3f}" for label, least in chosen.by_class)
    _LOG.info("Answering from a probability of %.3f%s. %s", chosen.probability, own, evidence.describe(at))
    return chosen


def threshold_for_precision(
    task: Classes,
    held_out: HeldOut,
    min_precision: float,
    metrics: Mapping[str, Any] | None = None,
    floor: Threshold | None = None,
) -> tuple[Threshold, "Evidence", int]:
    """The threshold that shows the precision with the most answers, the evidence for it, and its place in that.

    Texts that were drawn from the answers at some threshold say nothing of a lower one, so that is their `floor`.
    """
    has_test_file = len(held_out.for_thresholds()) < len(held_out) and not held_out.test_is_checked
    if not (held_out := held_out.for_thresholds()):
        raise PrecisionNotShown(
            f"This run had no examples to hold out, so its precision is unknown. Give {option('threshold')}."
        )
    floor = floor or Threshold(0.0, _least_familiarity(task, held_out))
    if not held_out.test_is_checked:  # A repeated text is no further evidence, unless it recurs in a random sample.
        held_out = held_out.take(np.unique(held_out.examples.copy_groups()))
    obstacle, tried = class_in_the_way(task, held_out, floor), [Evidence.of(task, held_out, floor)]
    # On other texts than real traffic, a threshold for one class gained nothing.
    if obstacle and held_out.test_is_checked and not task.multi_label and len(Judge(task).names) == len(task.labels):
        tried.append(Evidence.of(task, held_out, floor, obstacle.label))
    shown = [(each, int(at)) for each in tried for at in np.flatnonzero(each.precisions() >= min_precision)[-1:]]
    if not shown:
        best = max(tried, key=lambda each: each.precisions().max(initial=0))
        raise _refusal(best, min_precision, obstacle, metrics or {}, has_test_file)
    evidence, at = max(shown, key=lambda each: each[0].given[each[1]])
    return dataclasses.replace(evidence.threshold(at), precision=min_precision), evidence, at


def threshold_table(task: Classes, held_out: HeldOut) -> dict[str, Any]:
    """What `min_precision` would choose for some usual precisions, and for the highest that the texts show.

    The `rows` rest on so many `dev_rows` and `test_rows`. Each has what it gives on a separate test file as `tested`.
    """
    evidence, rows = held_out.for_thresholds(), list[dict[str, Any]]()
    unused = held_out.where(held_out.is_test & (not evidence.is_test.any()))

    def add(precision: float) -> None:
        chosen, *_ = threshold_for_precision(task, held_out, precision)
        row = {"precision": precision, "threshold": chosen.setting, "answered": _effect(task, evidence, chosen)[0]}
        if (
            rows and rows[-1]["threshold"] == row["threshold"]
        ):  # One threshold gets one row, with the most that it shows.
            rows.pop()
        rows.append(row | ({"tested": _effect(task, unused, chosen)} if unused else {}))

    try:
        for precision in _PRECISIONS:
            add(precision)
    except PrecisionNotShown as refusal:
        if refusal.most > (rows[-1]["precision"] if rows else 0):
            add(refusal.most)
    obstacle = (
        class_in_the_way(task, evidence, Threshold(0.0, _least_familiarity(task, evidence))) if evidence else None
    )
    counts = {"dev_rows": int((~evidence.is_test).sum()), "test_rows": int(evidence.is_test.sum())}
    return counts | {"rows": rows, "in_the_way": obstacle and obstacle._asdict()}


def given_and_right(task: Classes, answers: HeldOut, threshold: Threshold) -> tuple[np.ndarray, np.ndarray]:
    """Marks [texts, names] the labels that are given at the threshold, and those that would be right."""
    judge = Judge(task)
    given = judge.given({"probabilities": answers.outputs, "familiarity": answers.familiarity}, threshold)
    return given, task.truth(answers.examples) @ judge.covers > 0


def _effect(task: Classes, answers: HeldOut, threshold: Threshold) -> tuple[float, float | None]:
    """The share of the texts that are answered, and the share of the given labels that are right."""
    given, is_right = given_and_right(task, answers, threshold)
    return float(given.any(axis=1).mean()), _share(is_right[given])


class Obstacle(NamedTuple):
    """A class that has this `share` of the given labels, and a far lower `precision` than the `others` have."""

    label: str
    share: float
    precision: float
    others: float

    def __str__(self) -> str:
        found = f"it has {self.share:.0%} of the answers and is {self.precision:.0%} right"
        return f"The class {self.label!r} is in the way: {found}, where the others are {self.others:.0%} right."


def class_in_the_way(task: Classes, answers: HeldOut, threshold: Threshold) -> Obstacle | None:
    """The class with the most wrong labels, if it plainly holds the precision down."""
    given, is_right = given_and_right(task, answers, threshold)
    counts, right = given.sum(axis=0), (given & is_right).sum(axis=0)
    at = int((counts - right).argmax())
    own, others = (right[at], counts[at]), (right.sum() - right[at], counts.sum() - counts[at])
    if not others[1] or own[1] < _LEAST_SHARE * counts.sum() or others[0] / others[1] - own[0] / own[1] < _LEAST_GAP:
        return None
    if scipy.stats.hypergeom.cdf(own[0], counts.sum(), right.sum(), own[1]) > _SIGNIFICANCE:
        return None
    shares = (own[1] / counts.sum(), own[0] / own[1], others[0] / others[1])
    return Obstacle(Judge(task).names[at], *(round(float(share), 4) for share in shares))


def _least_familiarity(task: Classes, held_out: HeldOut) -> float:
    if held_out:
        truth = task.truth(held_out.examples) * ~Judge(task).is_no_class
        is_usual = (top_answers(truth, held_out.outputs)[1] > 0) & (held_out.familiarity > UNKNOWN_TEXT)
        if is_usual.any():
            return float(np.quantile(held_out.familiarity[is_usual], _UNFAMILIAR_SHARE)) - _ROUNDING
    return NO_THRESHOLD.familiarity


def closest_threshold(
    task: Classes, held_out: HeldOut, threshold: float | str | None, min_precision: float | None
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
    floor: Threshold
    handicap: tuple[str, float] | None = None  # This class needs so much more, in log-odds, than the others.

    @classmethod
    def of(cls, task: Classes, held_out: HeldOut, floor: Threshold, handicapped: str | None = None) -> "Evidence":
        judge, facts = Judge(task), (held_out.test_is_checked, len(held_out), floor)
        if len(judge.names) == len(task.labels):
            is_given, is_right = given_and_right(task, held_out, floor)
            is_given &= decide(held_out.outputs, task.multi_label)
            probabilities, is_right, handicap = held_out.outputs[is_given], is_right[is_given], None
            if handicapped is not None:
                is_of_class = is_given.nonzero()[1] == task.labels.index(handicapped)
                handicap = handicapped, _handicap(probabilities, is_right, is_of_class)
                probabilities = np.where(is_of_class, _shifted(probabilities, -handicap[1]), probabilities)
            negated, place = np.unique(-probabilities, return_inverse=True)
            counts = (
                np.bincount(place, each).cumsum() for each in (None, is_right, _smoothed(probabilities, is_right))
            )
            given, right, expected = (each[: (-negated >= (floor.probability or 0)).sum()] for each in counts)
            return cls(-negated[: len(given)], given, right, expected, *facts, handicap)
        # A higher threshold may turn an answer into its branch, so each threshold is tried by itself.
        quantiles = np.quantile(held_out.outputs.max(axis=1), np.linspace(0, 1, _TRIED), method="lower")
        thresholds = np.unique(quantiles.clip(floor.probability))[::-1]
        assessed = {"probabilities": held_out.outputs, "familiarity": held_out.familiarity}
        answers = (judge.given(assessed, _raised(floor, float(each))) for each in thresholds)
        is_right = task.truth(held_out.examples) @ judge.covers > 0
        totals, right = np.transpose([(mask.sum(), is_right[mask].sum()) for mask in answers])
        return cls(thresholds, totals, right, right, *facts)

    def threshold(self, at: int) -> Threshold:
        common = float(self.thresholds[at])
        own = {self.handicap[0]: float(_shifted(np.array(common), self.handicap[1]))} if self.handicap else {}
        return _raised(self.floor, common, own)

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


def _handicap(probabilities: np.ndarray, is_right: np.ndarray, is_of_class: np.ndarray) -> float:
    """How much more one class's answers need in log-odds to be right as often. A prior draws it towards 0."""
    from sklearn.linear_model import LogisticRegression

    # The odds are scaled up, so that the penalty falls on the class alone.
    features = np.column_stack(
        [10 * scipy.special.logit(probabilities.astype(float).clip(1e-3, 1 - 1e-3)), is_of_class]
    )
    slope, offset = LogisticRegression(C=1).fit(features, is_right).coef_[0]
    return float(np.clip(-offset / max(10 * slope, 0.1), 0, 10))


def _shifted(probabilities: np.ndarray, log_odds: float) -> np.ndarray:
    return scipy.special.expit(scipy.special.logit(probabilities.astype(float).clip(1e-7, 1 - 1e-7)) + log_odds)


def _raised(floor: Threshold, common: float, by_class: Mapping[str, float] | None = None) -> Threshold:
    """A threshold that is nowhere below the `floor`."""
    own = dict(by_class or {})
    own |= {label: max(least, own.get(label, common)) for label, least in floor.by_class}
    return Threshold(common, floor.familiarity, None, tuple(own.items()))


def _refusal(
    evidence: Evidence, min_precision: float, obstacle: Obstacle | None, metrics: Mapping[str, Any], has_test_file: bool
) -> PrecisionNotShown:
    """The error for a precision that no threshold reaches. It names the highest one, and what would help."""
    most, texts = math.floor(100 * evidence.precisions().max(initial=0)) / 100, evidence.texts
    growth = next((each for each in _GROWTHS if (evidence.precisions(each) >= min_precision).any()), None)
    rows = metrics.get("rows", {})
    labelled = 0 if evidence.is_checked else metrics.get("learned_rows") or rows.get("train", 0) + rows.get("dev", 0)
    more, more_labelled = (math.ceil(((growth or 1) - 1) * count) for count in (texts, max(labelled, texts)))
    if changed := metrics.get("update", {}).get("answers", {}).get("changed"):
        advice = f"correct the old labels and train again: the update changed the answers to {changed:,} of them"
    elif growth is None or more_labelled > _MOST_ADVISED_TEXTS:
        advice = "train a better model: a few more held-out texts like these would not show it"
    elif evidence.is_checked:
        advice = f"check about {more:,} more texts of real traffic"
    else:
        advice = f"train with about {more_labelled:,} more labelled texts, to hold out {more:,} more"
    kind = "checked" if evidence.is_checked else "held-out"
    cause = f"The {texts:,} {kind} texts show a precision of {most:g} at most, not {min_precision:g}."
    if most:
        at = np.flatnonzero(evidence.precisions() >= most)[-1]
        share = evidence.given[at] / texts
        cause += f" That is from a threshold of {evidence.thresholds[at]:.3f}, which answers {share:.0%}."
    lower = option("min_precision", most) if most else option("threshold")
    parts = [cause, obstacle, f"Give {lower}, or {advice}."]
    parts += [f"`evaluate` with {option('thresholds', True)} can use your test file."] * has_test_file
    return PrecisionNotShown(" ".join(map(str, filter(None, parts))), most)


def with_known_labels(task: Classes, examples: Examples) -> Examples:
    """A text whose label the model lacks has no class, as far as the model goes."""
    known = set(map(label_key, task.labels)) - {NO_CLASS}
    rows = [tuple(label for label in row if label_key(label) in known) for row in examples.labels or ()]
    return dataclasses.replace(examples, labels=rows)


def score_declining(scored: Scored, threshold: Threshold) -> dict[str, Any]:
    """The usual metrics of the texts that have one of the model's classes, and what the threshold does to all.

    `precision` is the share of the given labels that are right.
    """
    task, examples, probabilities, familiarity = scored.task, scored.examples, scored.outputs, scored.familiarity
    if examples.labels is None or not isinstance(task, Classes):
        raise InputError("This model cannot be scored on this data. Give it texts with labels.")
    known, judge = set(map(label_key, task.labels)) - {NO_CLASS}, Judge(task)
    own = with_known_labels(task, examples)
    has_class = np.array(list(map(bool, own.labels or ())))
    if not has_class.any():
        raise InputError("No text has one of the model's labels. Add some that do, or name the right column.")
    outputs = {"probabilities": probabilities, "familiarity": familiarity}
    truth = task.truth(own) > 0
    given, is_right = judge.given(outputs, threshold), truth @ judge.covers > 0
    answered = given.sum(axis=1) > 0
    figures: dict[str, Any] = {
        **threshold.described,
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
