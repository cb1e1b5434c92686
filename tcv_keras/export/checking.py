"""Runs a new export on some texts, and compares its whole answers with those of the engine that it stands for."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError, option
from tcv_keras.export.edge import Answer, decode
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.scoring.task import Classes, Task

# Every export is checked on these texts too. They are also the warm-up requests, which must not leak a user's data.
AWKWARD_TEXTS = (
    "",
    "The geese aren’t “naïve” — ÉCOLE 🙂",
    "zzqx vvkj",
    "A plain, well-made example of 3.5 words.",
)
_MOST_TEXTS = 1000
_TIMED_TEXTS = 7

_LUCKY_TEXTS = 2  # Rounding may tip this many close calls, however few texts are checked.
_SAME_READING = 0.995  # What is read off a text has no rounding, but TFLite reads a few odd words in another way.
_READ_FIELDS = ("entities", "truncated")

Rows = Sequence[tuple[str, ...]]
Found = tuple[Answer, np.ndarray]  # This is one row's answer, and its main output.
Runner = Callable[[Rows], Iterable[Found]]


class Tolerance(NamedTuple):
    """How far an export's output may be from the model's, on average and at worst, and the least `agreement`."""

    mean: float
    worst: float
    agreement: float


# Rounding can tip a close call all the way, so it has no limit for a single text.
EXACT, QUANTISED, SHRUNK = Tolerance(1e-3, 1e-2, 0.99), Tolerance(0.03, np.inf, 0.9), Tolerance(0.15, np.inf, 0.7)


class Export(NamedTuple):
    """A TFLite file's `content`, what it is to be checked against, and the `facts` to report of it."""

    content: bytes
    reference: Engine
    threshold: Threshold
    tolerance: Tolerance
    facts: dict[str, Any]


class Disagreement(InputError):
    """An export is further from its model than its tolerance allows."""


@dataclasses.dataclass(frozen=True)
class Check:
    """`agreement` is the share of texts with the model's whole answer, its vector's direction, or its score."""

    path: str
    size_mb: float
    latency_ms: float
    texts: int
    agreement: float
    largest_difference: float


def check_rows(dev: Examples, most: int = _MOST_TEXTS) -> Rows:
    return list(zip(*([*AWKWARD_TEXTS, *column[:most]] for column in dev.text_columns), strict=True))


def file_runner(engine: LiteEngine) -> Runner:
    """Gives the file's own verdicts, at the threshold that it holds."""
    file = engine.file
    return lambda rows: [
        (decode(file.description, tensors, row), tensors[file.output])
        for row, tensors in zip(rows, engine.tensors(rows), strict=True)
    ]


def check(
    reference: Engine,
    threshold: Threshold,
    runners: Sequence[Runner],
    rows: Rows,
    draft: Path,
    target: Path,
    tolerance: Tolerance,
) -> Check:
    """Does what `compare` does, and measures the artifact's size and the time that the first runner takes."""
    agreement, difference = compare(reference, threshold, runners, rows, tolerance)
    seconds = []
    for row in rows[-_TIMED_TEXTS:]:
        start = time.perf_counter()
        list(runners[0]([row]))
        seconds.append(time.perf_counter() - start)
    size = sum(file.stat().st_size for file in (draft, *draft.rglob("*")) if file.is_file())
    latency = round(1000 * statistics.median(seconds), 2)
    return Check(str(target), round(size / 1e6, 2), latency, len(rows), agreement, difference)


def compare(
    reference: Engine, threshold: Threshold, runners: Sequence[Runner], rows: Rows, tolerance: Tolerance
) -> tuple[float, float]:
    """Raises `Disagreement` unless each of the `runners` gives the answers of the `reference`.

    Returns the least share of the rows that agree, and the largest difference in the main output.
    """
    description, task = reference.describe(threshold), reference.task
    expected = [
        (decode(description, tensors, row), tensors[task.main_output])
        for row, tensors in zip(rows, reference.answer_tensors(threshold, rows), strict=True)
    ]
    agreements, differences = zip(
        *(_compare(task, description["fields"], list(run(rows)), expected, tolerance) for run in runners), strict=True
    )
    return min(agreements), max(differences)


def _compare(
    task: Task, fields: list[dict[str, Any]], found: list[Found], expected: list[Found], tolerance: Tolerance
) -> tuple[float, float]:
    outputs = [np.stack([output for _, output in each]) for each in (found, expected)]
    is_near, distances = task.compare(*outputs)
    if not (distances.mean() <= tolerance.mean and distances.max() <= tolerance.worst):
        raise _refusal(f"by up to {distances.max():.3g}", tolerance)
    agrees = np.ones(len(found), bool)
    for field in (field for field in fields if field["kind"] not in ("number", "vector")):
        name, without_numbers = field["name"], set if field["kind"] == "shares" else lambda value: value
        same = np.array(
            [
                without_numbers(a[name]) == without_numbers(b[name])
                for (a, _), (b, _) in zip(found, expected, strict=True)
            ]
        )
        least = _SAME_READING if name in _READ_FIELDS else tolerance.agreement - _LUCKY_TEXTS / len(same)
        if same.mean() < least:
            raise _refusal(f"in the `{name}` of {(~same).sum()} of {len(same)} texts", tolerance)
        agrees &= same
    return float((agrees if isinstance(task, Classes) else is_near).mean()), float(np.abs(np.subtract(*outputs)).max())


def _refusal(how: str, tolerance: Tolerance) -> Disagreement:
    advice = (
        f"Export with {option('quantize', 'none')}."
        if tolerance != EXACT
        else "Check that the installed versions are the supported ones."
    )
    return Disagreement(f"The export differs from the model {how}, so nothing was written. {advice}")
