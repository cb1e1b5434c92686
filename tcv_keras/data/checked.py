"""Makes a checked sample of real traffic a data set's test part."""

import dataclasses

from tcv_keras.data.examples import Dataset, LabelledFile
from tcv_keras.data.renaming import labels_in, renamed, warn_of_new_labels, with_spellings
from tcv_keras.errors import InputError, option
from tcv_keras.tables.labels import NO_CLASS

_FEWEST_CHECKED = 10


def with_checked(dataset: Dataset, file: LabelledFile) -> Dataset:
    """A row of the sample without a label has no class. One with a class that training lacks is scored like any."""
    name, checked, _ = file
    if dataset.train.kind != "classes":
        raise InputError(f"{option('checked')} is for classifiers. Give {option('test_data')} instead.")
    if dataset.test:
        raise InputError(f"The checked texts are the test texts, so {dataset.name} must have no other test data.")
    with_class = sum(bool(set(row) - {NO_CLASS}) for row in checked.labels or ())
    if with_class < _FEWEST_CHECKED:
        raise InputError(
            f"{name} has {with_class} rows with a class, and needs {_FEWEST_CHECKED}. "
            "Fill in the label of each text that has one, and leave the others empty."
        )
    is_single = all(len(row) == 1 for row in dataset.train.labels or ())
    test = renamed(
        with_spellings(checked, labels_in(dataset.train, dataset.described)), {}, NO_CLASS if is_single else None
    )
    notes = [f"{name}: {len(checked):,} checked texts, of which {len(checked) - with_class:,} have no class."]
    if new := warn_of_new_labels(file._replace(examples=test), dataset.train, dataset.described):
        notes.append(f"New classes, which only {name} has, and which are scored like the others: {new}.")
    return dataclasses.replace(dataset, test=test, test_is_checked=True, notes=(*dataset.notes, *notes))
