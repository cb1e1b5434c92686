"""When a classifier should not answer: the threshold, how it is chosen, and what it is worth."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.inference.predictor import Predictor
from tcv_keras.models.base import UNKNOWN_TEXT
from tcv_keras.models.metrics import decide, top_answers
from tcv_keras.models.task import Classes
from tcv_keras.tables.labels import label_key

_LOG = logging.getLogger(__name__)
# A text is unfamiliar if its familiarity is below that of all but this share of the rightly answered held-out texts.
_UNFAMILIAR_SHARE = 0.03
# Many thresholds are tried, so at 0.95 a granted precision was missed about as often as one time in ten.
_CONFIDENCE = 0.975
# These multiples of the number of held-out texts are tried, to tell the user how many a precision needs.
_GROWTHS = 1.05 ** np.arange(1, 100)


class PrecisionNotShown(InputError):
    """The held-out texts do not show the precision that was asked for. They do show `most`."""

    def __init__(self, message: str, most: float = 0.0) -> None:
        super().__init__(message)
        self.most = most


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The least `probability` and `familiarity` of an answer. `Classifier.assess` gives both.

    `precision` is what was granted, if the threshold was chosen for one.
    """

    probability: float
    familiarity: float
    precision: float | None = None

    def passes(self, probability: Any, familiarity: Any) -> Any:
        """Marks the texts that may be answered. The arguments are arrays or tensors [texts]."""
        return (probability >= self.probability) & (familiarity >= self.familiarity)

    def given_labels(self, probabilities: np.ndarray, familiarity: np.ndarray, multi_label: bool) -> np.ndarray:
        """Marks [texts, classes] the labels that are given. Each label must pass by itself."""
        proposed = decide(probabilities, False) | decide(probabilities, multi_label)
        return proposed & self.passes(probabilities, familiarity[:, None])


def choose_threshold(
    task: Classes,
    held_out: HeldOut,
    threshold: float | None,
    min_precision: float | None,
    metrics: Mapping[str, Any] | None = None,
) -> Threshold:
    """Takes the given `threshold`, or else finds the lowest at which the held-out answers show `min_precision`.

    The run's `metrics` let a refusal say what would help.
    """
    held_out = held_out.for_thresholds()
    if not held_out:
        if min_precision is not None:
            raise PrecisionNotShown(
                f"This run had no examples to hold out, so its precision is unknown. Give {option('threshold')}."
            )
        return Threshold(threshold or 0.0, UNKNOWN_TEXT / 2)
    truth, probabilities, familiarity = task.truth(held_out.examples), held_out.outputs, held_out.familiarity
    usual = familiarity[(top_answers(truth, probabilities)[1] > 0) & (familiarity > UNKNOWN_TEXT)]
    least = float(np.quantile(usual, _UNFAMILIAR_SHARE)) if len(usual) else UNKNOWN_TEXT / 2
    if min_precision is None:
        return Threshold(threshold or 0.0, least)

    # A repeated text is no further evidence.
    is_first = np.zeros(len(held_out), bool)
    is_first[np.unique(held_out.examples.fingerprint_array(), return_index=True)[1]] = True
    proposed = decide(probabilities, task.multi_label) & (is_first & (familiarity >= least))[:, None]
    evidence = Evidence.of(probabilities[proposed], truth[proposed])
    probability = evidence.lowest_threshold(min_precision)
    if probability is None:
        raise _refusal(evidence, min_precision, int(is_first.sum()), metrics or {})
    chosen = Threshold(probability, least, min_precision)
    answered = chosen.passes(probabilities.max(axis=1), familiarity).mean()
    _LOG.info("Answering from a probability of %.3f, as for %.0f%% of held-out texts.", probability, 100 * answered)
    return chosen


def closest_threshold(
    task: Classes, held_out: HeldOut, threshold: float | None, min_precision: float | None
) -> Threshold:
    """Like `choose_threshold`, but warns and settles for the highest precision that the held-out answers show."""
    try:
        return choose_threshold(task, held_out, threshold, min_precision)
    except PrecisionNotShown as refusal:
        message = "The new SavedModel declines texts as the old one did, but at a precision of %g, not %g."
        _LOG.warning(message, refusal.most, min_precision)
        return choose_threshold(task, held_out, None, refusal.most or None)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """For each possible threshold, the highest first: how many labels it lets through, and how many are right."""

    thresholds: np.ndarray
    given: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, probability: np.ndarray, is_right: np.ndarray) -> "Evidence":
        negated, place = np.unique(-probability, return_inverse=True)
        return cls(-negated, np.bincount(place).cumsum(), np.bincount(place, is_right).cumsum())

    def lower_bounds(self, growth: float = 1.0) -> np.ndarray:
        """Clopper and Pearson's bound on each precision, if there were `growth` times as many texts like these."""
        wrong = self.given - self.right
        return np.nan_to_num(special.betaincinv(growth * self.right, growth * wrong + 1, 1 - _CONFIDENCE))

    def lowest_threshold(self, min_precision: float) -> float | None:
        shown = self.thresholds[self.lower_bounds() >= min_precision]
        return float(shown[-1]) if len(shown) else None


def _refusal(evidence: Evidence, min_precision: float, texts: int, metrics: Mapping[str, Any]) -> PrecisionNotShown:
    """Says what can be granted, and what the wanted precision needs."""
    most = math.floor(100 * evidence.lower_bounds().max(initial=0)) / 100
    growth = next((each for each in _GROWTHS if (evidence.lower_bounds(each) >= min_precision).any()), None)
    if changed := metrics.get("update", {}).get("answers", {}).get("changed"):
        advice = f"correct the old labels and train again: the update changed the answers to {changed:,} of them"
    elif growth is None:
        advice = "train a better model: more held-out texts like these would not show it"
    else:
        rows = metrics.get("rows", {})
        labelled = metrics.get("learned_rows") or rows.get("train", 0) + rows.get("dev", 0)
        more, more_labelled = (math.ceil((growth - 1) * count) for count in (texts, max(labelled, texts)))
        advice = f"train with about {more_labelled:,} more labelled texts, to hold out {more:,} more"
    cause = f"The {texts:,} held-out texts show a precision of {most:g} at most, not {min_precision:g}."
    lower = option("min_precision", most) if most else option("threshold")
    return PrecisionNotShown(f"{cause} Give {lower}, or {advice}.", most)


def score_declining(predictor: Predictor, examples: Examples, threshold: Threshold) -> dict[str, Any]:
    """The usual metrics of the texts that have one of the model's classes, and what the threshold does to all.

    `precision` is the share of the given labels that are right.
    """
    model = predictor.model
    if examples.labels is None:
        raise InputError("This model cannot be scored on this data. Give it texts with labels.")
    known = set(map(label_key, model.labels))
    own_labels = [tuple(label for label in row if label_key(label) in known) for row in examples.labels]
    has_class = np.array(list(map(bool, own_labels)))
    if not has_class.any():
        raise InputError("No text has one of the model's labels. Add some that do, or name the right column.")
    outputs = predictor.assess(examples.texts, progress="Scoring")
    probabilities, familiarity = outputs["probabilities"], outputs["familiarity"]
    truth = model.task.truth(dataclasses.replace(examples, labels=own_labels)) > 0
    given = threshold.given_labels(probabilities, familiarity, model.multi_label)
    answered = given.sum(axis=1) > 0
    figures: dict[str, Any] = {
        "threshold": threshold.probability,
        "coverage": float(answered[has_class].mean()),
        "precision": _share(truth[given]),
    }
    if model.multi_label:
        figures |= {
            "recall": _share(given[truth]),
            "whole_answers_right": _share(np.all((given == truth)[answered], axis=1)),
            "per_label": {
                label: {"given": int(own.sum()), "precision": _share(true[own]), "recall": _share(own[true])}
                for label, own, true in zip(model.labels, given.T, truth.T, strict=True)
            },
        }
    if not has_class.all():
        figures["no_class"] = {
            "examples": int((~has_class).sum()),
            "labels": sorted({label for row in examples.labels for label in row if label_key(label) not in known}),
            "answered": float(answered[~has_class].mean()),
            "auroc": float(roc_auc_score(has_class, familiarity)),
        }
    return figures | model.task.metrics(truth[has_class].astype(np.float32), probabilities[has_class])


def _share(marks: np.ndarray) -> float | None:
    return float(marks.mean()) if len(marks) else None
