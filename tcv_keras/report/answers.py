"""What a run's held-out answers tell its owner: a sheet of them all, and the thresholds that they support."""

from pathlib import Path
from typing import Any

from tcv_keras.data.held_out import HeldOut
from tcv_keras.inference.declining import PrecisionNotShown, threshold_for_precision
from tcv_keras.inference.verdicts import Judge
from tcv_keras.models.metrics import decide
from tcv_keras.models.task import Classes, Task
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


def thresholds(task: Classes, held_out: HeldOut) -> list[dict[str, Any]]:
    """For some usual precisions, what `min_precision` would choose. A precision out of reach has no figures."""
    rows: list[dict[str, Any]] = []
    evidence = held_out.for_thresholds()
    assessed = {"probabilities": evidence.outputs, "familiarity": evidence.familiarity}
    for precision in _PRECISIONS:
        try:
            chosen, *_ = threshold_for_precision(task, held_out, precision)
        except PrecisionNotShown:
            rows.append({"precision": precision})
        else:
            answered = Judge(task).given(assessed, chosen).any(axis=1).mean()
            rows.append({"precision": precision, "threshold": chosen.probability, "answered": float(answered)})
    return rows
