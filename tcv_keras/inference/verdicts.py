"""Turns a classifier's probabilities into its verdict: a class, a branch, or no label and the reason for that.

`Judge` is part of the graph of every export, and scoring applies it to recorded probabilities.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.models.base import UNKNOWN_TEXT, Tensors
from tcv_keras.models.task import Classes
from tcv_keras.tables.labels import NO_CLASS, branches_of

REASONS = (None, "unsure", "no_class", "empty", "markup")  # A verdict's `reason` is a place in this list.


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The least `probability` and `familiarity` of an answer. `Classifier.assess` gives both.

    Without a probability it is false, and only marks the unfamiliar texts. `precision` is the one that it was chosen
    for, if any.
    """

    probability: float | None
    familiarity: float
    precision: float | None = None

    def __bool__(self) -> bool:
        return self.probability is not None


NO_THRESHOLD = Threshold(None, UNKNOWN_TEXT / 2)


class Judge:
    """`names` are the task's labels, and then the branches that several of them share, if they are paths."""

    def __init__(self, task: Classes) -> None:
        self._task, self.is_no_class = task, np.array(task.labels) == NO_CLASS
        paths = [[*branches_of(label), label] for label in task.labels]
        below = {branch: [branch in path for path in paths] for path in paths for branch in path[:-1]}
        branches = [name for name, marks in below.items() if sum(marks) > 1 and not task.multi_label]
        self.names = (*task.labels, *branches)
        self.covers = np.column_stack([np.eye(len(paths)), *(np.array(below[name]) for name in branches)]).astype(
            np.float32
        )
        self._depths = np.array([1 + len(branches_of(name)) for name in branches], np.float32)

    def declines(self, threshold: Threshold) -> bool:
        """Whether a readable text may go without a label."""
        return bool(threshold or self.is_no_class.any())

    def __call__(self, assessed: Mapping[str, Any], threshold: Threshold) -> Tensors:
        """Gives each text its `choice` among the `names` with that one's `probability`, a `reason`, and `unfamiliar`.

        `label` is the choice counted from 1, or 0 if there is a reason. With several labels for a text, `labels`
        [texts, classes] has the probability of each one that is given, and 0 for the others.

        `assessed` has `probabilities` and `familiarity` and, if they are known, `is_empty` and `is_markup`.
        """
        probabilities = tf.convert_to_tensor(assessed["probabilities"], tf.float32)
        choice, probability = tf.argmax(probabilities, 1, tf.int32), tf.reduce_max(probabilities, 1)
        unfamiliar = tf.convert_to_tensor(assessed["familiarity"], tf.float32) < threshold.familiarity
        has_no_class = tf.gather(self.is_no_class.astype(np.int32), choice) > 0
        reason = tf.zeros_like(choice)
        if threshold and len(self._depths):
            # As a product of matrices, this sum would be quantised along with an encoder's layers.
            sums = tf.reduce_sum(tf.expand_dims(probabilities, 2) * self.covers[:, len(self._task.labels) :], 1)
            # The narrowest branch that is sure enough wins, and among equals the likeliest.
            ranks = (self._depths + sums) * tf.cast(sums >= threshold.probability, tf.float32)
            branch = tf.argmax(ranks, 1, tf.int32)
            falls_back = (probability < threshold.probability) & (tf.reduce_max(ranks, 1) > 0)
            choice = tf.where(falls_back, len(self._task.labels) + branch, choice)
            probability = tf.where(falls_back, tf.reduce_sum(sums * tf.one_hot(branch, sums.shape[1]), 1), probability)
            has_no_class &= ~falls_back
        if threshold:
            reason = tf.where(probability < threshold.probability, REASONS.index("unsure"), reason)
            has_no_class |= unfamiliar
        reason = tf.where(has_no_class, REASONS.index("no_class"), reason)
        for cause in ("markup", "empty"):
            if f"is_{cause}" in assessed:
                reason = tf.where(assessed[f"is_{cause}"], REASONS.index(cause), reason)
        is_answered = tf.cast(reason < 1, tf.int32)
        verdict = {"choice": choice, "probability": probability, "reason": reason, "unfamiliar": unfamiliar}
        verdict["label"] = (1 + choice) * is_answered
        if self._task.multi_label:
            passes = tf.cast(probabilities >= max(0.5, threshold.probability or 0), tf.float32) * ~self.is_no_class
            verdict["labels"] = probabilities * passes * tf.expand_dims(tf.cast(is_answered, tf.float32), 1)
        return verdict

    def given(self, assessed: Mapping[str, Any], threshold: Threshold) -> np.ndarray:
        """Marks [texts, names] the `label` and the `labels` of each verdict."""
        verdict = self(assessed, threshold)
        given = np.arange(1, 1 + len(self.names)) == verdict["label"].numpy()[:, None]
        return given | (verdict["labels"].numpy() > 0) if self._task.multi_label else given
