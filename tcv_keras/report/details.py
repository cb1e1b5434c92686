"""Gathers what the report shows: a model's mistakes, and the labels that it disputes."""

import collections
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.inference.engine import Engine, Scored
from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.review import suspicions, with_peers
from tcv_keras.report.highlighting import is_listed, telling_entities
from tcv_keras.scoring import metrics
from tcv_keras.scoring.task import Classes
from tcv_keras.tables.labels import NO_CLASS

_MISTAKES, _MIX_UPS, _SUSPECTS = 20, 10, 10
_SHOWN_CHARACTERS = 1500
_SHOWN_SCORES = 1500
_QUOTED_CHARACTERS = 300
_CHECKED_CHARACTERS = 50_000  # The labels of training texts that have this many characters in all are checked.


def details(predictor: Predictor, scored: Scored) -> dict[str, Any]:
    """Gives the worst `mistakes`, with a classifier's `confusion` and `reliability`, or with a `scatter` of scores."""
    task, truth, outputs = scored.task, scored.truth, scored.outputs
    if not isinstance(task, Classes):
        worst = np.argsort(-np.abs(truth - outputs), kind="stable")[:_MISTAKES]
        answers = [{"truth": float(truth[row]), "predicted": float(outputs[row])} for row in worst]
        scatter = np.stack([truth, outputs], 1)[:: 1 + len(truth) // _SHOWN_SCORES]
        mistakes = _with_texts(predictor, scored, worst, answers)
        for shown in (shown for mistake in mistakes for shown in mistake["texts"]):
            shown["entities"] = list(filter(is_listed, shown["entities"]))
        return {"scatter": scatter.round(3).tolist(), "mistakes": mistakes}
    wrong = np.flatnonzero((metrics.decide(outputs, task.multi_label) != truth).any(axis=1))
    worst = wrong[np.argsort(-np.abs(truth - outputs).sum(axis=1)[wrong], kind="stable")][:_MISTAKES]
    answers = [_labels(task, scored, row) | {"probability": float(outputs[row].max())} for row in worst]
    mistakes = _with_texts(predictor, scored, worst, answers)
    rows = [mistake["texts"][0] for mistake in mistakes]
    telling = telling_entities(predictor, [row["text"] for row in rows], [row["entities"] for row in rows])
    for shown, entities in zip(rows, telling, strict=True):
        shown["entities"] = entities
    return {
        "labels": list(task.labels),
        "multi_label": task.multi_label,
        "confusion": metrics.confusion(truth, outputs, task.multi_label).tolist(),
        "reliability": metrics.reliability(truth, outputs, task.multi_label),
        "precision_by_coverage": metrics.precision_by_coverage(truth, outputs * (np.array(task.labels) != NO_CLASS)),
        "mistakes": mistakes,
        "mix_ups": [] if task.multi_label else _mix_ups(task, scored),
    }


def _mix_ups(task: Classes, scored: Scored) -> list[dict[str, Any]]:
    """The commonest pairs of a true and a predicted class, each with its `count` and some of its `rows`."""
    rows = collections.defaultdict(list)
    for row, pair in enumerate(zip(scored.truth.argmax(axis=1), scored.outputs.argmax(axis=1), strict=True)):
        if pair[0] != pair[1]:
            rows[pair].append(row)
    return [
        _labels(task, scored, own[0]) | {"count": len(own), "rows": [_quoted(scored, row) for row in own[:_MISTAKES]]}
        for own in sorted(rows.values(), key=len, reverse=True)[:_MIX_UPS]
    ]


def _quoted(scored: Scored, row: int) -> dict[str, str]:
    text = scored.examples.texts[row]
    return {
        "text": text[:_QUOTED_CHARACTERS] + "…" * (len(text) > _QUOTED_CHARACTERS),
        "place": scored.examples.place(row),
    }


def suspects(engine: Engine, train: Examples, dev: Scored) -> list[dict[str, Any]]:
    """The training and development rows whose labels are most in dispute. Test rows are among the `mistakes`."""
    task, stride = dev.task, 1 + sum(map(len, train.texts)) // _CHECKED_CHARACTERS
    assert isinstance(task, Classes)
    sample = engine.score(train.take(range(0, len(train), stride)))
    outputs = np.concatenate([sample.outputs, dev.outputs])
    scored = Scored(task, sample.examples.joined(dev.examples), outputs, None)
    if not task.multi_label:  # The model has partly learned its wrong labels, which their peers give away.
        scored = Scored(task, scored.examples, with_peers(scored.examples.texts, scored.truth, outputs), None)
    suspicion = suspicions(scored.truth, scored.outputs, task.multi_label)
    if not task.multi_label:  # A text that fits no class well is no evidence against its label.
        suspicion[scored.outputs.max(axis=1) <= 0.5] = 0
    worst = np.argsort(-suspicion, kind="stable")[:_SUSPECTS].tolist()
    return [_labels(task, scored, row) | _quoted(scored, row) for row in worst if suspicion[row] > 0]


def _labels(task: Classes, scored: Scored, row: int) -> dict[str, Any]:
    names, decided = np.array(task.labels), metrics.decide(scored.outputs[row : row + 1], task.multi_label)[0]
    return {"truth": names[scored.truth[row] > 0].tolist(), "predicted": names[decided].tolist()}


def _with_texts(predictor: Predictor, scored: Scored, rows: np.ndarray, answers: list[dict]) -> list[dict[str, Any]]:
    """Adds `texts`: one or two of `EntityDescriber`'s rows, each with the number of `hidden_characters`."""
    texts = scored.examples.take(rows).all_texts
    describer = EntityDescriber(predictor.model.conceptualizer, predictor.model.speller)
    found = describer.describe(text[:_SHOWN_CHARACTERS] for text in texts)
    shown = [row | {"hidden_characters": len(text) - len(row["text"])} for row, text in zip(found, texts, strict=True)]
    return [
        answer | {"texts": shown[index :: len(rows)], "place": scored.examples.place(rows[index])}
        for index, answer in enumerate(answers)
    ]
