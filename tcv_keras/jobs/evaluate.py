"""Scores a run on texts that it has not learned."""

import logging
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.inference.declining import Threshold, score_declining
from tcv_keras.inference.predictor import Predictor, Scored
from tcv_keras.runs.run import Run

_LOG = logging.getLogger(__name__)


def evaluate(run: Run, predictor: Predictor, data: Examples, threshold: Threshold | None = None) -> dict[str, Any]:
    """Returns the metrics, with the number of rows `left_out`."""
    if not threshold:
        predictor.task.truth(data)  # This refuses data that the model cannot be scored on.
    is_learned = run.has_learned(data)
    if is_learned.all():
        return _as_recorded(run, predictor, data, threshold)
    unseen, left_out = data.take(np.flatnonzero(~is_learned)), int(is_learned.sum())
    if left_out:
        _LOG.warning("%d of the %d rows are left out, because the model has learned them.", left_out, len(data))
    metrics = score_declining(predictor, unseen, threshold) if threshold else predictor.score(unseen).metrics()
    return metrics | {"left_out": left_out}


def _as_recorded(run: Run, predictor: Predictor, data: Examples, threshold: Threshold | None) -> dict[str, Any]:
    """Scores those of the rows that were test rows, by the answers that they got before the model learned them."""
    held_out = run.held_out(predictor)
    tested = held_out.where(held_out.is_test)
    places = {key: place for place, key in enumerate(tested.examples.fingerprints())}
    found = {row: places[key] for row, key in enumerate(data.fingerprints()) if key in places}
    # A threshold was chosen on the recorded answers, and an updated run has another model than the one that gave them.
    if not found or threshold or "update" in run.metrics:
        raise InputError(
            f"The model has learned all {len(data):,} of these rows. Score it on texts that are new to it."
        )
    _LOG.warning("The model has learned all these rows, so the score is of the %d that were its test rows.", len(found))
    scored = Scored(predictor.task, data.take(found), tested.outputs[list(found.values())])
    return scored.metrics() | {"left_out": len(data) - len(found)}
