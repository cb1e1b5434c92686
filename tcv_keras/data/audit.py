"""What to know about a data set before training on it, and what rules training out."""

import collections
import dataclasses
import logging

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.picking import check_random_rows, has_first_sheet
from tcv_keras.errors import InputError, listed, option
from tcv_keras.tables.labels import NO_CLASS

_LOG = logging.getLogger(__name__)

FEWEST_ROWS = 10


@dataclasses.dataclass(frozen=True)
class DataAudit:
    """Counts of a data set's rows. Texts count as the same when they differ only in letter case and spacing."""

    train_rows: int  # In all of these counts, the training rows include the development rows.
    dev_rows: int
    test_rows: int
    test_wordings: int  # Near copies count once here.
    class_counts: dict[str, int]  # These count the training rows, and the commonest class comes first.
    duplicates: int  # This many training rows repeat the text of an earlier row.
    conflicts: int  # This many training texts come with different labels or scores.
    overlap: int  # This many test rows have a text that is also in training.

    def lines(self) -> list[str]:
        test = f" and {self.test_rows:,} test rows" if self.test_rows else ""
        test += f", which are copies of {self.test_wordings:,} texts" if self.test_wordings < self.test_rows else ""
        dev = f" ({self.dev_rows:,} of them for development)" if self.dev_rows else ""
        lines = [f"{self.train_rows:,} training rows{dev}{test}."]
        if self.class_counts:
            counts = listed(f"{label} {count:,}" for label, count in self.class_counts.items())
            lines.append(f"{len(self.class_counts):,} classes: {counts}.")
        findings = {
            "Training rows that repeat an earlier text": self.duplicates,
            f"Training texts with conflicting labels, which {option('corrections')} can settle": self.conflicts,
            "Test rows that are also in training": self.overlap,
        }
        return lines + [f"{finding}: {count:,}." for finding, count in findings.items() if count]


def audit(train: Examples, test: Examples | None, dev: Examples | None = None) -> DataAudit:
    parts = [train, dev] if dev else [train]
    rows = sum(map(len, parts))
    first_answers: dict[int, object] = {}
    conflicting = set()
    for part in parts:
        answers = part.scores or (hash(frozenset(labels)) for labels in part.labels or [()] * len(part))
        for key, answer in zip(part.fingerprints(), answers, strict=True):
            if first_answers.setdefault(key, answer) != answer:
                conflicting.add(key)
    return DataAudit(
        train_rows=rows,
        dev_rows=rows - len(train),
        test_rows=len(test) if test else 0,
        test_wordings=len(set(test.copy_groups())) if test else 0,
        class_counts=dict(_class_counts(*parts).most_common()),
        duplicates=rows - len(first_answers),
        conflicts=len(conflicting),
        overlap=sum(key in first_answers for key in test.fingerprints()) if test else 0,
    )


def check_labels(dataset: Dataset) -> None:
    """Raises `InputError` if no model could be trained and scored on the data set."""
    name, train = dataset.name, dataset.train
    counts = _class_counts(train)
    has_class_list = dataset.described is not None  # Each listed class has at least its name to learn from.
    counts.update(dict.fromkeys(_class_counts(*filter(None, [dataset.described])), 0))
    if len(counts) == 1:
        raise InputError(
            f"{name} has only one class, {next(iter(counts))[:60]!r}: add examples of another, "
            f"or choose the labels with {option('label_column')}."
        )
    if train.labels and not counts:
        raise InputError(f"{name} has no text with a class: fill in the labels.")
    if len(train) < FEWEST_ROWS and not has_class_list:
        raise InputError(f"{name} has {len(train)} usable rows, too few to hold some out: give at least {FEWEST_ROWS}.")
    if not has_class_list and (constant := [label for label, count in counts.items() if count == len(train)]):
        raise InputError(f"{name}: every row has the label {constant[0][:60]!r}, so it tells nothing. Remove it.")
    lone = [label for label, count in _class_counts(train).items() if count == 1]
    if dataset.picked:
        check_random_rows(dataset)
    if lone and has_first_sheet(dataset):
        _LOG.warning("These classes have only one example, so check their spelling: %s.", listed(map(repr, lone)))
    elif lone and not has_class_list:
        raise InputError(
            f"{name} has classes with only one example ({listed(map(repr, lone))}): add examples, "
            f"correct the spelling, or list the classes with {option('labels')}."
        )
    if train.scores and len(set(train.scores)) == 1:
        raise InputError(
            f"{name}: every score is {train.scores[0]:g}. Choose the scores with {option('score_column')}."
        )
    for split, examples in (("development", dataset.dev), ("test", None if dataset.test_is_checked else dataset.test)):
        if examples and (unknown := [label for label in _class_counts(examples) if label not in {*counts, NO_CLASS}]):
            raise InputError(
                f"The {split} data has labels that training lacks ({listed(map(repr, unknown))}). Correct their "
                f"spelling, or add examples of them to {name}, which has {listed(map(repr, counts))}."
            )


def _class_counts(*parts: Examples) -> collections.Counter[str]:
    return collections.Counter(label for part in parts for labels in part.labels or () for label in labels)
