"""Cutting test and development data out of a data set."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from tcv_keras.data.examples import Dataset, Examples, fingerprint
from tcv_keras.errors import InputError, option
from tcv_keras.plan.defaults import DEV_SHARE
from tcv_keras.text.near_copies import copy_groups, first_of_equals

_LOG = logging.getLogger(__name__)

HELD_OUT_FOLDS = 10
_MOST_DEV_ROWS = 20_000
_FEW_WORDINGS = 100


@dataclasses.dataclass(frozen=True)
class Split:
    train: Examples
    dev: Examples
    test: Examples
    dev_is_cut: bool = False  # This is true if the development rows were cut out of the training data.
    # If the test rows were cut out of the user's own data, the model that ships learns them once they are scored.
    learns_test: bool = False
    unlabelled: Sequence[tuple[str, ...]] = ()  # These are further texts or pairs to learn from, which have no labels.
    test_is_checked: bool = False  # This is true if the test rows are a random sample of real traffic.

    def rest(self, has_learned_dev: bool = False) -> Examples:
        """The rows that the model is still to learn once it is scored."""
        return self.dev.joined(self.test) if self.dev_is_cut and not has_learned_dev else self.test


class _TooFewTexts(InputError):
    """A part of a split would be empty."""


def split_dataset(
    dataset: Dataset,
    fold: int = 0,
    folds: int = 0,
    dev_share: float = DEV_SHARE,
    train_size: int = 0,
    seed: int = 0,
    per_class: int = 0,
) -> Split:
    """Fills in the splits that the source lacks, stratified. Without `folds`, the test part is about a tenth.

    With `per_class`, the drawn rows are the only labels that a model gets, so its development rows come out of them
    even if the source has its own.
    """
    if folds and dataset.test is not None:
        raise InputError(
            f"{dataset.name} has its own test data, so {option('folds')} does not apply. Repeat with {option('seeds')}."
        )
    cut = functools.partial(_cut, dataset, fold, folds, dev_share, train_size, seed, per_class)
    if not dataset.grows:  # A benchmark's figures rest on its folds, and one near copy would shift them all.
        return cut(_exact_groups)
    try:
        return cut(Examples.copy_groups)
    except _TooFewTexts:
        split = cut(_exact_groups)
    message = "%s has too few wordings to hold any out, so its scores are of near copies. Add texts in other words."
    _LOG.warning(message, dataset.name)
    return split


def _cut(
    dataset: Dataset,
    fold: int,
    folds: int,
    dev_share: float,
    train_size: int,
    seed: int,
    per_class: int,
    groups_of: Callable[[Examples], np.ndarray],
) -> Split:
    """`groups_of` gives for each row the first of the rows that must stay with it, such as its near copies."""
    rng = np.random.default_rng(seed)
    train, test = dataset.train, dataset.test
    if test is None:
        groups = groups_of(train)
        is_picked = _picked(dataset, train, groups)
        if folds or fold or not dataset.grows:
            is_test = _in_fold(train, groups, fold, folds or HELD_OUT_FOLDS, rng) & ~is_picked
            advice = f"has too few different texts for {folds} folds. Ask for fewer {option('folds')}"
        else:
            first_file = train.take(range(dataset.first_file_rows or len(train)))
            is_test = np.isin(
                groups, _test_groups(first_file, groups[: len(first_file)], seed, is_picked[: len(first_file)])
            )
            remedy = "Put your main file first" if len(train) > len(first_file) else "Add rows"
            advice = f"is too small to take test rows from. {remedy}"
        if not is_test.any():
            raise _TooFewTexts(f"{dataset.name} {advice}.")
        train, test = train.take(np.flatnonzero(~is_test)), train.take(np.flatnonzero(is_test))
    described = dataset.described or train.take([])
    learns_test = dataset.grows and not dataset.test and not train_size and not per_class
    if per_class:
        train = train.take(_drawn_by_class(train, per_class, rng))
    if train_size:
        train = train.take(np.sort(_interleaved(train, rng)[:train_size]))
    if dataset.dev is not None and not (per_class and dataset.dev):
        return Split(train.joined(described), dataset.dev, test, False, learns_test, (), dataset.test_is_checked)
    groups = groups_of(train)
    is_dev = _in_dev(train, groups, dev_share, rng, _picked(dataset, train, groups))
    if not is_dev.any():
        limit = option("per_class" if per_class else "train_size")
        raise _TooFewTexts(f"Too few rows of {dataset.name} are left to train on. Add rows, or raise {limit}.")
    train, dev = train.take(np.flatnonzero(~is_dev)), train.take(np.flatnonzero(is_dev))
    return Split(train.joined(described), dev, test, True, learns_test, (), dataset.test_is_checked)


def _picked(dataset: Dataset, rows: Examples, groups: np.ndarray) -> np.ndarray:
    """Marks the rows that were not drawn at random, and their near copies. They are too easy to be held out."""
    if not dataset.picked:
        return np.zeros(len(rows), bool)
    return np.isin(groups, groups[[rows.place(row) in dataset.picked for row in range(len(rows))]])


def is_few_wordings_repeated(dataset: Dataset) -> bool:
    """Whether the test part would be copies of a handful of texts, whose score is mostly luck."""
    if dataset.test is not None or not dataset.grows or dataset.train.kind == "unlabelled":
        return False
    return HELD_OUT_FOLDS <= len(np.unique(dataset.train.copy_groups())) <= min(_FEW_WORDINGS, len(dataset.train) / 2)


def folds_by_text(texts: Sequence[str], count: int) -> np.ndarray:
    """Each text's fold for a cross-validation. Near copies share one."""
    distinct, groups = np.unique([fingerprint((texts[first],)) for first in copy_groups(texts)], return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[groups] % count


def _drawn_by_class(examples: Examples, count: int, rng: np.random.Generator) -> np.ndarray:
    """So many rows of each class, in their order. A smaller class gives all that it has."""
    if any(len(labels) != 1 for labels in examples.labels or ()):
        raise InputError(f"{option('per_class')} needs one label for each text. Give {option('train_size')} instead.")
    strata, order = _strata(examples), rng.permutation(len(examples))
    return np.sort(np.concatenate([order[strata[order] == stratum][:count] for stratum in np.unique(strata)]))


def _exact_groups(examples: Examples) -> np.ndarray:
    """For each row, the first row that has its text."""
    return first_of_equals(examples.fingerprint_array())


def _in_fold(examples: Examples, groups: np.ndarray, fold: int, folds: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of one fold's rows. Dealing each class's groups out in turn gives every fold its share."""
    by_class = np.lexsort((rng.random(len(examples)), _strata(examples)))
    return np.isin(groups, by_class[groups[by_class] == by_class][fold::folds])


def _in_dev(
    examples: Examples, groups: np.ndarray, share: float, rng: np.random.Generator, is_picked: np.ndarray
) -> np.ndarray:
    """A mask of a `share` of the groups, which leaves each class a text to learn from."""
    distinct = np.unique(_exact_groups(examples))
    texts = examples.take(distinct)
    shuffled = groups[distinct[_interleaved(texts, rng, is_picked[distinct])]]
    # A group stands where its earliest text does, so that a large one is seldom among the last.
    earliest = np.sort(np.unique(shuffled, return_index=True)[1])
    # Not every model learns its development rows, so a group with a quarter of the texts stays in training.
    is_small = np.bincount(shuffled)[shuffled[earliest]] <= max(len(texts) / 4, 1)
    spare = shuffled[earliest[is_small & ~is_picked[shuffled[earliest]] & (earliest >= len(set(_strata(texts))))]]
    return np.isin(groups, spare[-min(max(1, round(share * len(earliest))), _MOST_DEV_ROWS) :])


def _test_groups(examples: Examples, groups: np.ndarray, seed: int, is_picked: np.ndarray) -> np.ndarray:
    """About a tenth of the groups, each drawn by its first text, so that other rows can come and go without moving it.

    Only where a class would have nothing to learn from, or nothing at all would be tested, is one group moved.
    """
    draws = np.array([fingerprint((str(seed), str(key))) % 2**32 for key in examples.fingerprints()])[groups] / 2**32
    sizes, strata = np.bincount(groups)[groups], _strata(examples)
    # A group that is larger than the whole test part would make the score that of one wording.
    draws += sizes > max(len(examples) / HELD_OUT_FOLDS, 1)
    draws += 2 * is_picked
    # Beside picked rows, up to half of the others are tested, and the rest are left for development.
    is_test = draws < min(1 / HELD_OUT_FOLDS / max(1 - is_picked.mean(), 1e-9), 0.5)
    if not is_test.any():
        group_counts = np.bincount(np.unique([strata + 1, groups], axis=1)[0])
        is_test = draws == draws[group_counts[strata + 1] > 1].min(initial=1.999)
    for stratum in np.setdiff1d(strata, strata[~is_test]):
        is_test[draws == draws[strata == stratum].max()] = False
    return groups[is_test]


def sample(examples: Examples, count: int, seed: int = 0) -> Examples:
    """At most `count` rows in their order, stratified."""
    if len(examples) <= count:
        return examples
    return examples.take(np.sort(_interleaved(examples, np.random.default_rng(seed))[:count]))


def most_training_rows(dataset: Dataset) -> int:
    """The rows left for training and development once the test part is set aside."""
    rows = len(dataset.train)
    return rows if dataset.test is not None else rows - len(split_dataset(dataset).test)


def _strata(examples: Examples) -> np.ndarray:
    """Each row's class, or its rarest one; 0 without classes."""
    if examples.labels is None:
        return np.zeros(len(examples), int)
    names, counts = np.unique([label for labels in examples.labels for label in labels], return_counts=True)
    rarity = {name: rank for rank, name in enumerate(names[np.argsort(counts, kind="stable")])}
    return np.array([min(map(rarity.__getitem__, labels), default=-1) for labels in examples.labels])


def _interleaved(examples: Examples, rng: np.random.Generator, goes_first: np.ndarray | None = None) -> np.ndarray:
    """A random order that starts with one row of each class, and keeps their proportions in every stretch."""
    strata = _strata(examples)
    position = np.zeros(len(examples))
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        rows = rows if goes_first is None else rows[np.argsort(~goes_first[rows], kind="stable")]
        position[rows] = np.arange(len(rows)) / len(rows)
    return np.argsort(position, kind="stable")
