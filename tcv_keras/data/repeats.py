"""Keeps the texts that a model has learned, and their near copies, out of its scores."""

import dataclasses
import logging

import numpy as np

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.errors import InputError, option

_LOG = logging.getLogger(__name__)


def rows_to_leave_out(examples: Examples, learned_keys: np.ndarray) -> np.ndarray:
    """A mask of the rows that repeat a learned text. Near copies stay only where there is nothing else to score."""
    matches = np.isin(examples.repeat_keys(), learned_keys)
    is_equal, is_near = matches[:, 0], matches.sum(axis=1) > 0
    if is_equal.all() or not is_near.all():
        return is_near
    _LOG.warning("Every text to score is a near copy of a learned one, so the score says nothing of new wordings.")
    return is_equal


def without_repeats(dataset: Dataset) -> Dataset:
    """Leaves out the rows of a user's development and test files that repeat a training text."""
    if not dataset.grows or not (dataset.dev or dataset.test):
        return dataset
    learned, notes = dataset.train.repeat_keys(), list(dataset.notes)
    dev, test = dataset.dev, dataset.test
    if dev:
        is_repeat = rows_to_leave_out(dev, learned)
        learned = np.concatenate([learned, dev.repeat_keys()])
        dev = dev.take(np.flatnonzero(~is_repeat)) or None
        notes += _note("Development rows that are left out, because they repeat a training text", is_repeat)
    if test and dataset.test_is_checked and _is_fresh_sample(test, learned):
        is_repeat = test.repeats(learned)
        notes += _note("Checked texts that repeat a training text, and count because traffic repeats itself", is_repeat)
    elif test:
        is_repeat = rows_to_leave_out(test, learned)
        if is_repeat.all():
            flag = option("checked" if dataset.test_is_checked else "test_data")
            raise InputError(f"Every test text is also in {dataset.name}. Give {flag} other texts, or leave it out.")
        test = test.take(np.flatnonzero(~is_repeat))
        notes += _note("Test rows that are left out, because they repeat a training text", is_repeat)
    return dataclasses.replace(dataset, dev=dev, test=test, notes=tuple(notes))


def _is_fresh_sample(checked: Examples, learned_keys: np.ndarray) -> bool:
    """If training has nearly all of a sample's different texts word for word, it has those very messages."""
    return bool(np.isin(np.unique(checked.fingerprint_array()), learned_keys[:, 0]).mean() < 0.9)


def _note(finding: str, mask: np.ndarray) -> list[str]:
    return [f"{finding}: {mask.sum():,}."] if mask.any() else []
