"""What a model is asked to do. A task owns the loss and the metrics."""

import dataclasses
import reprlib
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.errors import InputError
from tcv_keras.scoring import metrics
from tcv_keras.tables.labels import label_key

UNKNOWN_TEXT = -1e9  # This is the familiarity of a text in which the model knows nothing.
_NO_LABELS = "This model was trained without labels, so it cannot be scored. Use `tcv embed`."


@dataclasses.dataclass(frozen=True)
class Task:
    """`outputs` below are rows of the model's `main_output`, and `truth` is what they should be."""

    text_inputs: ClassVar[tuple[str, ...]] = ("text",)
    main_output: ClassVar[str]
    main_metric: ClassVar[str | None] = None  # It is None for a task that cannot be scored.

    def truth(self, examples: Examples) -> np.ndarray:
        raise InputError(_NO_LABELS)

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        raise InputError(_NO_LABELS)

    def losses(self, targets: Any, logits: Any) -> Any:
        """Gives a tensor of one loss for each row. Only this method imports TensorFlow."""
        raise NotImplementedError

    def compare(self, found: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Says for each row of two sets of outputs whether they give the same answer, and how far apart they are."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Classes(Task):
    """One of `labels` for each text."""

    main_output, main_metric = "probabilities", "accuracy"
    multi_label: ClassVar[bool] = False

    labels: tuple[str, ...]

    def __str__(self) -> str:
        return reprlib.repr(list(self.labels))

    def truth(self, examples: Examples) -> np.ndarray:
        if examples.labels is None:
            raise InputError("This model cannot be scored on this data. Give it texts with labels.")
        spelling = {label_key(label): label for label in self.labels}
        respelt = [tuple(spelling.get(label_key(label), label) for label in labels) for labels in examples.labels]
        return metrics.indicator(respelt, self.labels)

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        return metrics.class_metrics(truth, outputs, self.labels, self.multi_label)

    def losses(self, targets: Any, logits: Any) -> Any:
        import keras

        return keras.losses.categorical_crossentropy(targets, logits, from_logits=True)

    def compare(self, found: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return found.argmax(1) == expected.argmax(1), np.abs(found - expected).max(1)


@dataclasses.dataclass(frozen=True)
class SeveralLabels(Classes):
    """Any number of `labels` for each text."""

    multi_label = True

    def losses(self, targets: Any, logits: Any) -> Any:
        import tensorflow as tf

        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), -1)


@dataclasses.dataclass(frozen=True)
class Pairs(Task):
    """A score within `score_range` for each pair of texts. Two such tasks are the same task, whatever the range."""

    text_inputs, main_output, main_metric = ("text_a", "text_b"), "score", "pearson"

    score_range: tuple[float, ...] = dataclasses.field(compare=False)

    def __str__(self) -> str:
        return "scores of pairs"

    def truth(self, examples: Examples) -> np.ndarray:
        if examples.scores is None:
            raise InputError("This model cannot be scored on this data. Give it pairs of texts with scores.")
        return np.array(examples.scores)

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        return metrics.relatedness_metrics(truth, outputs)

    def losses(self, targets: Any, logits: Any) -> Any:
        """Computes equation 13 of the TCV paper for each pair."""
        import keras

        return keras.losses.kl_divergence(targets, keras.ops.softmax(logits))

    def compare(self, found: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distance = np.abs(found - expected) / (np.ptp(self.score_range) or 1)
        return distance <= 0.005, distance


@dataclasses.dataclass(frozen=True)
class Vectors(Task):
    """A vector for each text, learned without labels."""

    main_output = "vector"

    def __str__(self) -> str:
        return "none"

    def compare(self, found: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distance = np.linalg.norm(found - expected, axis=1)
        return distance**2 / 2 <= 0.001, distance  # Unit vectors this close have a cosine of 0.999.


def classes(labels: Sequence[str], multi_label: bool) -> Classes:
    return (SeveralLabels if multi_label else Classes)(tuple(labels))


def classes_of(split: Split) -> Classes:
    """The labels come from all parts, since a small sample may lack some. Test rows never make it multi-label."""
    learned = [labels for part in (split.train, split.dev) for labels in part.labels or ()]
    names = {label for labels in (*learned, *(split.test.labels or ())) for label in labels}
    return classes(sorted(names), any(len(labels) != 1 for labels in learned))


def task_of(split: Split) -> Task:
    if scores := split.train.scores:
        return Pairs((float(min(scores)), float(max(scores))))
    return Vectors() if split.train.labels is None else classes_of(split)
