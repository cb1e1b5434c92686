"""Scores a run on texts that it has not learned."""

import logging
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.renaming import Renames, labels_in, read_renames, renamed, still_needed
from tcv_keras.data.repeats import rows_to_leave_out
from tcv_keras.errors import InputError, option
from tcv_keras.inference.declining import score_declining, threshold_table, with_known_labels
from tcv_keras.inference.engine import Engine, Scored
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.runs.run import Run
from tcv_keras.scoring.task import Classes
from tcv_keras.tables.labels import NO_CLASS

_LOG = logging.getLogger(__name__)


def evaluate(
    run: Run,
    engine: Engine,
    data: Examples,
    threshold: Threshold = NO_THRESHOLD,
    rename: Renames = None,
    thresholds: bool = False,
) -> dict[str, Any]:
    """Returns the metrics of the new rows, the number of rows `left_out`, and the main metrics of `all_rows`."""
    if isinstance(task := engine.task, Classes) and data.labels is not None:
        blank = NO_CLASS if NO_CLASS in task.labels and not task.multi_label else None
        data = renamed(
            data, still_needed(run.config["renames"], task.labels) | read_renames(rename, labels_in(data)), blank
        )
    if thresholds and not isinstance(task, Classes):
        raise InputError(f"Only a classifier has thresholds. Leave out {option('thresholds', True)}.")
    if not threshold:
        engine.task.truth(data)  # This refuses data that the model cannot be scored on.
    is_learned = rows_to_leave_out(data, run.seen())
    recorded = _recorded_metrics(run, engine, data, bool(threshold) or thresholds) if is_learned.all() else None
    scored = engine.score(data)

    def metrics(rows: np.ndarray) -> dict[str, Any]:
        familiarity = None if scored.familiarity is None else scored.familiarity[rows]
        some = Scored(task, data.take(rows), scored.outputs[rows], familiarity)
        return score_declining(some, threshold) if threshold else some.metrics()

    if is_learned.any() and not recorded:
        message = "%d of the %d rows repeat a text that the model has learned, so only all_rows counts them."
        _LOG.warning(message, is_learned.sum(), len(data))
    of_new = recorded or metrics(np.flatnonzero(~is_learned)) | {"left_out": int(is_learned.sum())}
    of_all = {name: value for name, value in metrics(np.arange(len(data))).items() if not isinstance(value, dict)}
    if not (thresholds and isinstance(task, Classes)):
        return of_new | {"all_rows": of_all}
    answers = HeldOut.of(
        with_known_labels(task, data), scored.outputs, scored.familiarity, is_test=False, is_learned=False
    )
    table = threshold_table(task, answers.where(~is_learned))
    found = {"thresholds": table["rows"], "thresholds_rest_on": table["dev_rows"], "in_the_way": table["in_the_way"]}
    return of_new | {"all_rows": of_all} | found


def _recorded_metrics(run: Run, engine: Engine, data: Examples, needs_new_texts: bool) -> dict[str, Any]:
    """Scores those of the rows that were test rows, by the answers that they got before the model learned them."""
    held_out = run.held_out(engine)
    tested = held_out.where(held_out.is_test)
    places = {key: place for place, key in enumerate(tested.examples.fingerprints())}
    found = {row: places[key] for row, key in enumerate(data.fingerprints()) if key in places}
    # A threshold was chosen on the recorded answers, and an updated run has another model than the one that gave them.
    # A training file may repeat a few texts of the checked sample, which are no sample of that file.
    is_other_file = held_out.test_is_checked and 2 * len(found) < len(data)
    if not found or is_other_file or needs_new_texts or "update" in run.metrics:
        raise InputError(
            f"The model has learned all {len(data):,} of these rows. Score it on texts that are new to it."
        )
    _LOG.warning("The model has learned all these rows, so the score is of the %d that were its test rows.", len(found))
    scored = Scored(engine.task, data.take(found), tested.outputs[list(found.values())])
    return scored.metrics() | {"left_out": len(data) - len(found)}
