"""Turns a classifier's probabilities into its verdict: a class, a branch, or no label and the reason for that.

`Judge` is part of the graph of every export, and Python applies the same code to arrays.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcv_keras.errors import InputError, listed, option
from tcv_keras.plan.options import threshold_parts
from tcv_keras.scoring.task import UNKNOWN_TEXT, Classes
from tcv_keras.tables.labels import NO_CLASS, branches_of, label_key

REASONS = (None, "unsure", "no_class", "empty", "markup")  # A verdict's `reason` is a place in this list.


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The least `probability` and `familiarity` of an answer. `Classifier.assess` gives both.

    Without a probability it is false, and only marks the unfamiliar texts. `precision` is the one that it was chosen
    for, if any. `by_class` has the labels whose least probability is another.
    """

    probability: float | None
    familiarity: float
    precision: float | None = None
    by_class: tuple[tuple[str, float], ...] = ()

    def __bool__(self) -> bool:
        return self.probability is not None

    @classmethod
    def of(cls, setting: float | str | None, familiarity: float, labels: Sequence[str]) -> "Threshold":
        """Reads what a user gives as `threshold`, for a model with these `labels`."""
        if setting is None:
            return cls(None, familiarity)
        (common, own), spelling = threshold_parts(setting), {label_key(label): label for label in labels}
        if unknown := [name for name in own if label_key(name) not in spelling]:
            raise InputError(
                f"{option('threshold')} names {unknown[0]!r}, which is no class. Choose from {listed(labels)}."
            )
        return cls(common, familiarity, None, tuple((spelling[label_key(name)], least) for name, least in own.items()))

    @property
    def setting(self) -> float | str | None:
        """What a user gives as `threshold` to have this one."""
        own = [f"{label}={least:.6g}" for label, least in self.by_class]
        return ",".join([f"{self.probability:.6g}", *own]) if own else self.probability

    @property
    def described(self) -> dict[str, Any]:
        """Its part of an export's description."""
        by_class = {"class_thresholds": dict(self.by_class)} if self.by_class else {}
        return {"threshold": self.probability} | by_class if self else {}

    def limits(self, labels: Sequence[str]) -> "Limits":
        common = -1.0 if self.probability is None else self.probability
        by_class = [dict(self.by_class).get(label, common) for label in labels]
        return Limits(np.float32(common), np.array(by_class, np.float32), np.float32(self.familiarity))


class Limits(NamedTuple):
    """A `Threshold` as arrays, which a TFLite graph holds as constants. A probability below 0 stands for none."""

    least_probability: Any
    least_by_class: Any
    least_familiarity: Any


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

    def __call__(self, assessed: Mapping[str, Any], threshold: Threshold | Limits, ops: Any = np) -> dict[str, Any]:
        """Gives each text its `choice` among the `names` with that one's `probability`, a `reason`, and `unfamiliar`.

        `label` is the choice counted from 1, or 0 if there is a reason. With several labels for a text, `labels`
        [texts, classes] has the probability of each one that is given, and 0 for the others.

        `assessed` has `probabilities` and `familiarity` and, if they are known, `is_empty` and `is_markup`. A graph
        gives `ops` that have NumPy's names.
        """
        limits = threshold if isinstance(threshold, Limits) else threshold.limits(self._task.labels)
        probabilities, least = assessed["probabilities"], limits.least_probability
        choice, probability = ops.argmax(probabilities, 1), ops.max(probabilities, 1)
        unfamiliar = assessed["familiarity"] < limits.least_familiarity
        is_unsure = probability < ops.take(limits.least_by_class, choice)
        has_no_class = ops.take(self.is_no_class.astype(np.int32), choice) > 0
        if len(self._depths):
            sums = ops.sum(ops.expand_dims(probabilities, 2) * self.covers[:, len(self._task.labels) :], 1)
            # The narrowest branch that is sure enough wins, and among equals the likeliest.
            ranks = ops.where(sums >= least, self._depths + sums, 0.0)
            branch = ops.argmax(ranks, 1)
            falls_back = is_unsure & (ops.max(ranks, 1) > 0)
            choice = ops.where(falls_back, len(self._task.labels) + branch, choice)
            is_branch = ops.equal(ops.expand_dims(branch, 1), np.arange(len(self._depths), dtype=np.int32))
            probability = ops.where(falls_back, ops.sum(ops.where(is_branch, sums, 0.0), 1), probability)
            has_no_class, is_unsure = has_no_class & ~falls_back, is_unsure & ~falls_back
        reason = ops.where(is_unsure, REASONS.index("unsure"), 0)
        reason = ops.where(has_no_class | (unfamiliar & (least >= 0)), REASONS.index("no_class"), reason)
        for cause in ("markup", "empty"):
            if f"is_{cause}" in assessed:
                reason = ops.where(assessed[f"is_{cause}"], REASONS.index(cause), reason)
        verdict = {"choice": choice, "probability": probability, "reason": reason, "unfamiliar": unfamiliar}
        verdict["label"] = ops.where(reason < 1, 1 + choice, 0)
        if self._task.multi_label:
            passes = (probabilities >= ops.maximum(np.float32(0.5), limits.least_by_class)) & ~self.is_no_class
            verdict["labels"] = ops.where(passes & ops.expand_dims(reason < 1, 1), probabilities, 0.0)
        return verdict

    def given(self, assessed: Mapping[str, Any], threshold: Threshold) -> np.ndarray:
        """Marks [texts, names] the `label` and the `labels` of each verdict."""
        verdict = self({name: np.asarray(values, np.float32) for name, values in assessed.items()}, threshold)
        given = np.arange(1, 1 + len(self.names)) == verdict["label"][:, None]
        return given | (verdict["labels"] > 0) if self._task.multi_label else given
