"""The sheet of a run's held-out answers."""

from pathlib import Path
from typing import Any

from tcv_keras.data.held_out import HeldOut
from tcv_keras.scoring.metrics import decide
from tcv_keras.scoring.task import Classes, Task
from tcv_keras.tables.sheets import write_sheet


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
