"""What a run's held-out answers tell its owner: a sheet of them all, and the thresholds that they support."""

from pathlib import Path
from typing import Any

from tcv_keras.data.held_out import HeldOut
from tcv_keras.inference.declining import PrecisionNotShown, threshold_for_precision
from tcv_keras.inference.verdicts import Judge, Threshold
from tcv_keras.scoring.metrics import decide
from tcv_keras.scoring.task import Classes, Task
from tcv_keras.tables.sheets import write_sheet

_PRECISIONS = (0.8, 0.9, 0.95, 0.99)


def write_answers(path: Path, task: Task, held_out: HeldOut) -> None:
    """Writes each text with the answer that it got before the model learned it, the wrong ones first."""
    examples, truth, outputs = held_out.examples, task.truth(held_out.examples), held_out.outputs
    parts = ["test" if is_test else "development" for is_test in held_out.is_test]
    columns: dict[str, Any] = dict(zip(task.text_inputs, examples.text_columns, strict=True))
    if isinstance(task, Classes):
        decided = decide(outputs, task.multi_label)
        errors = abs(truth - outputs).sum(axis=1) + len(task.labels) * (decided != truth).any(axis=1)
        for name, mask in (("label", truth), ("answer", decided)):
            columns[name] = ["; ".join(task.labels[at] for at in row.nonzero()[0]) for row in mask]
        columns["probability"] = outputs.max(axis=1).astype(float).round(4)
        columns["right"] = ["yes" if right else "no" for right in (decided == truth).all(axis=1)]
    else:
        errors = abs(truth - outputs)
        columns |= {"score": truth.astype(float).round(4), "answer": outputs.astype(float).round(4)}
    columns |= {"part": parts, "from": [examples.place(row) for row in range(len(examples))]}
    rows = list(zip(*columns.values(), strict=True))
    write_sheet(path, list(columns), (rows[row] for row in (-errors).argsort(kind="stable")))


def thresholds(task: Classes, held_out: HeldOut) -> dict[str, Any]:
    """What `min_precision` would choose for some usual precisions, or for the highest that the texts show.

    The `rows` rest on so many `dev_rows` and `test_rows`. Each has what it gives on a separate test file as `tested`.
    """
    evidence, rows = held_out.for_thresholds(), list[dict[str, Any]]()
    unused = held_out.where(held_out.is_test & (not evidence.is_test.any()))

    def add(precision: float) -> None:
        chosen, *_ = threshold_for_precision(task, held_out, precision)
        row = {"precision": precision, "threshold": chosen.probability, "answered": _effect(task, evidence, chosen)[0]}
        rows.append(row | {"tested": _effect(task, unused, chosen) if unused else None})

    try:
        for precision in _PRECISIONS:
            add(precision)
    except PrecisionNotShown as refusal:
        if refusal.most > (rows[-1]["precision"] if rows else 0):
            add(refusal.most)
    counts = {"dev_rows": int((~evidence.is_test).sum()), "test_rows": int(evidence.is_test.sum())}
    return counts | {"rows": rows, "is_limited": not rows or rows[-1]["precision"] < _PRECISIONS[-1]}


def _effect(task: Classes, answers: HeldOut, threshold: Threshold) -> tuple[float, float | None]:
    """The share of the texts that are answered, and the share of the given labels that are right."""
    judge = Judge(task)
    given = judge.given({"probabilities": answers.outputs, "familiarity": answers.familiarity}, threshold)
    is_right = (task.truth(answers.examples) @ judge.covers > 0)[given]
    return float(given.any(axis=1).mean()), float(is_right.mean()) if len(is_right) else None
