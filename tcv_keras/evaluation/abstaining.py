"""When a classifier should not answer: the threshold, how it is chosen, and what it is worth."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from tcv_keras.data.examples import Examples
from tcv_keras.data.labels import label_key
from tcv_keras.errors import InputError
from tcv_keras.evaluation.scoring import Scored, score
from tcv_keras.models.classifier import UNKNOWN_TEXT, Classifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.metrics import top_answers

_LOG = logging.getLogger(__name__)
_UNFAMILIAR_SHARE = 0.03  # Of the held-out texts that were answered rightly. So many count as unlike the training.
_FEW_ROWS = 50


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The least `probability` and `familiarity` of an answer. `Classifier.assess` gives both."""

    probability: float
    familiarity: float

    def passes(self, probability: Any, familiarity: Any) -> Any:
        """For arrays or tensors [texts]."""
        return (probability >= self.probability) & (familiarity >= self.familiarity)


def choose_threshold(
    model: Classifier, dev: Examples, threshold: float | None, min_precision: float | None
) -> Threshold:
    """From a given `threshold`, or else the lowest at which held-out texts reach `min_precision`."""
    if model.held_out:
        probability, is_right, familiarity = np.reshape(model.held_out["answers"], (3, -1))
    else:
        scored = score(model, dev)
        (probability, is_right), familiarity = top_answers(scored.truth, scored.outputs), scored.familiarity
    usual = familiarity[(is_right > 0) & (familiarity > UNKNOWN_TEXT)]
    least = float(np.quantile(usual, _UNFAMILIAR_SHARE)) if len(usual) else UNKNOWN_TEXT / 2
    if min_precision is None:
        return Threshold(threshold or 0.0, least)
    if not len(probability):
        raise InputError("This run had no examples to hold out, so its precision is unknown. Give --threshold.")
    if len(probability) < _FEW_ROWS:
        _LOG.warning("The threshold rests on only %d held-out texts, so it is rough.", len(probability))
    familiar = familiarity >= least
    chosen = Threshold(lowest_threshold(probability[familiar], is_right[familiar], min_precision), least)
    answered = chosen.passes(probability, familiarity).mean()
    _LOG.info(
        "Answering from a probability of %.3f, as for %.0f%% of held-out texts.", chosen.probability, 100 * answered
    )
    return chosen


def lowest_threshold(probability: np.ndarray, is_right: np.ndarray, min_precision: float) -> float:
    """A text counts half by whether it is right and half by its calibrated probability, which is far less noisy."""
    order = np.argsort(-probability, kind="stable")
    precision = np.cumsum((probability + is_right)[order] / 2) / np.arange(1, len(order) + 1)
    if not (precision >= min_precision).any():
        raise InputError(
            f"No threshold gives held-out texts a precision of {min_precision:g}; the best is "
            f"{precision.max(initial=0):.3f}. Lower --min_precision, or train with more examples."
        )
    return float(probability[order][np.flatnonzero(precision >= min_precision)[-1]])


def score_abstaining(model: Classifier, examples: Examples, threshold: Threshold) -> dict[str, Any]:
    """The usual metrics of the texts that have one of the model's classes, and what the threshold does to all."""
    if examples.labels is None:
        raise InputError("This model cannot be scored on this data. Give it texts with labels.")
    known = set(map(label_key, model.labels))
    has_class = np.array([any(label_key(label) in known for label in row) for row in examples.labels])
    if not has_class.any():
        raise InputError("No text has one of the model's labels. Add some that do, or check --label_column.")
    outputs = OverTexts(model.conceptualizer, model.assess)(examples.texts, progress="Scoring")
    probabilities, familiarity = outputs["probabilities"], outputs["familiarity"]
    own = examples.take(np.flatnonzero(has_class))
    scored = Scored(model, own, model.task.truth(own), probabilities[has_class])
    answered = threshold.passes(probabilities.max(axis=1), familiarity)
    right = top_answers(scored.truth, scored.outputs)[1][answered[has_class]].sum()
    figures: Mapping[str, Any] = {
        "threshold": threshold.probability,
        "coverage": float(answered[has_class].mean()),
        "precision": float(right / answered.sum()) if answered.any() else None,
    }
    if has_class.all():
        return {**figures, **scored.metrics()}
    rejection = {
        "examples": int((~has_class).sum()),
        "labels": sorted({label for row in examples.labels for label in row if label_key(label) not in known}),
        "answered": float(answered[~has_class].mean()),
        "auroc": float(roc_auc_score(has_class, familiarity)),
    }
    return {**figures, "no_class": rejection, **scored.metrics()}
