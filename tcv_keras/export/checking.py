"""Runs a new export on some texts, and compares its outputs with those of the Keras model."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError, option
from tcv_keras.inference.predictor import Predictor
from tcv_keras.models.base import TextModel

# Every export is checked on these texts too. They are also the warm-up requests, which must not leak a user's data.
AWKWARD_TEXTS = (
    "",
    "The geese aren’t “naïve” — ÉCOLE 🙂",
    "zzqx vvkj",
    "A plain, well-made example of 3.5 words.",
)
_MOST_TEXTS = 1000
_TIMED_TEXTS = 50

TextColumns = list[Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Check:
    """`agreement` is the share of texts with the model's label, its vector's direction, or its score."""

    path: str
    size_mb: float
    latency_ms: float
    texts: int
    agreement: float
    largest_difference: float


def check_columns(dev: Examples) -> TextColumns:
    return [[*AWKWARD_TEXTS, *column[:_MOST_TEXTS]] for column in dev.text_columns]


def check(
    model: TextModel,
    run: Callable[[TextColumns], np.ndarray],
    columns: TextColumns,
    draft: Path,
    target: Path,
    quantised: bool,
    other_runs: Sequence[Callable[[TextColumns], np.ndarray]] = (),
) -> Check:
    """Raises `InputError` if `run`, the artifact, does not give the model's main output.

    `other_runs` are the same artifact in other runtimes. They must agree too, and the worst figures are reported.
    """
    expected = Predictor(model).outputs(*columns)
    found = [each(columns) for each in (run, *other_runs)]
    agreement = min(_agreement(model, each, expected, quantised) for each in found)
    seconds = []
    for row in range(len(expected))[-_TIMED_TEXTS:]:
        start = time.perf_counter()
        run([column[row : row + 1] for column in columns])
        seconds.append(time.perf_counter() - start)
    size = sum(file.stat().st_size for file in (draft, *draft.rglob("*")) if file.is_file())
    return Check(
        str(target),
        round(size / 1e6, 2),
        round(1000 * statistics.median(seconds), 2),
        len(expected),
        agreement,
        float(np.abs(np.array(found) - expected).max()),
    )


def _agreement(model: TextModel, found: np.ndarray, expected: np.ndarray, quantised: bool) -> float:
    agrees, difference = model.task.compare(found, expected)
    mean_limit, worst_limit = (0.03, 0.3) if quantised else (1e-3, 1e-2)
    if not (difference.mean() <= mean_limit and difference.max() <= worst_limit):
        advice = (
            f"Export with {option('quantize', 'none')}."
            if quantised
            else "Check that the installed versions are the supported ones."
        )
        raise InputError(
            f"The export differs from the model by up to {difference.max():.3g}, so nothing was written. {advice}"
        )
    return float(agrees.mean())
