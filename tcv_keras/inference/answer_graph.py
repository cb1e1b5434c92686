"""The one graph from a text to its answer, which Python runs and every export holds.

To add a field to every answer, give its tensor in `observe` or in the `Judge`, and list it in `_fields`. Each client
then decodes it by the description, without a change, unless it is of a new kind.
"""

import functools
import json
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.inference.listed_entities import listed_entities
from tcv_keras.inference.verdicts import REASONS, Judge, Limits, Threshold
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.indexing import Words
from tcv_keras.models.base import Classifier, Tensors, TextModel
from tcv_keras.scoring.task import Pairs

Field = dict[str, Any]

_OPS = types.SimpleNamespace(
    argmax=functools.partial(tf.argmax, output_type=tf.int32),
    max=tf.reduce_max,
    sum=tf.reduce_sum,
    take=tf.gather,
    **{name: getattr(tf, name) for name in ("equal", "expand_dims", "maximum", "where")},
)


def _fields(model: TextModel) -> list[Field]:
    """The keys of an answer, in order. export/README.md says what the tensor of each kind holds."""
    if not isinstance(model, Classifier):
        return [{"name": model.main_output, "kind": "number" if isinstance(model.task, Pairs) else "vector"}]
    fields: list[Field | bool] = [
        {"name": "label", "kind": "name", "names": [None, *Judge(model.task).names]},
        {"name": "probability", "kind": "number"},
        model.multi_label and {"name": "labels", "kind": "shares", "names": list(model.labels)},
        {"name": "reason", "kind": "name", "names": list(REASONS)},
        {"name": "truncated", "kind": "flag"},
        {"name": "unfamiliar", "kind": "flag"},
        model.pooling is not None and {"name": "paragraph", "kind": "span", "flags": ["quoted"]},
        model.lists_entities and {"name": "entities", "kind": "spans", "table": "things", "flags": ["guessed"]},
    ]
    return [field for field in fields if isinstance(field, dict)]


class AnswerGraph:
    """Gives a tensor with one row a text for each of its `fields`, and for the model's main output."""

    def __init__(self, model: TextModel) -> None:
        self.model, self.fields = model, _fields(model)
        self.judge = Judge(model.task) if isinstance(model, Classifier) else None

    def __call__(self, threshold: Threshold | Limits, *texts: Words) -> Tensors:
        return self.decide(self.observe(*texts), threshold)

    def observe(self, words: Words, *others: Words) -> Tensors:
        """The costly part, which is the same at every threshold."""
        model, words = self.model, self.model.read_once(words)
        observed = model.assess(words, *others)
        if self.judge:
            observed |= model.gaps(words)
        if model.lists_entities:
            observed["entities"] = listed_entities(model.conceptualizer, words)
        return observed

    def decide(self, observed: Tensors, threshold: Threshold | Limits) -> Tensors:
        """Adds a classifier's verdict."""
        if not self.judge:
            return observed
        verdict = self.judge(observed, threshold, _OPS)
        if isinstance(threshold, Limits) or self.judge.declines(threshold):
            verdict["answered"] = tf.cast(verdict["reason"] < 1, tf.float32)
        return observed | verdict

    def describe(self, threshold: Threshold) -> dict[str, Any]:
        """All that a client needs in order to turn the tensors into an answer."""
        model = self.model
        description: dict[str, Any] = {"inputs": model.text_inputs, "output": model.main_output, "fields": self.fields}
        if self.judge:
            count = len(model.labels)
            below = map(np.flatnonzero, self.judge.covers.T[count:])
            branches = zip(self.judge.names[count:], below, strict=True)
            description |= {"labels": model.labels, "multi_label": model.multi_label}
            description["branches"] = [{"name": name, "labels": places.tolist()} for name, places in branches]
        if model.lists_entities:
            description["things"] = JsonLines(unpack_strings(model.conceptualizer.array("listing_text")))
        if isinstance(model.task, Pairs):
            description["score_range"] = model.task.score_range
        return description | threshold.described


class JsonLines(Sequence[Any]):
    """Parses each line when it is asked for, since a list can have a million entries."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: Any) -> Any:
        return json.loads(self.lines[index])
