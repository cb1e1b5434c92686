"""Gives classes new names, and merges those that get the same one."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Iterable, Mapping

from tcv_keras.data.examples import Examples, LabelledFile
from tcv_keras.errors import InputError, listed, option
from tcv_keras.tables.labels import NO_CLASS, branches_of, label_key

Renames = Mapping[str, str] | Iterable[str] | str | None  # Each string is OLD=NEW.

_LOG = logging.getLogger(__name__)


def read_renames(given: Renames, labels: Iterable[str], no_class: str | None = None) -> dict[str, str]:
    """Maps old names to new ones. Each old name must be one of the `labels`, or a branch of them."""
    names = sorted(set(labels))
    known = {label_key(name): name for label in names for name in (label, *branches_of(label))}
    if not isinstance(given, Mapping):
        pairs = [_split(each, known) for each in ([given] if isinstance(given, str) else given or ())]
    else:
        pairs = [(str(old), str(new)) for old, new in given.items()]
    wanted = [("rename", *pair) for pair in pairs] + (
        [] if no_class is None else [("no_class", str(no_class), NO_CLASS)]
    )
    renames: dict[str, str] = {}
    for flag, old, new in wanted:
        if not new.strip():
            raise InputError(f"{option(flag)} gives {old!r} no new name. Write OLD=NEW.")
        if label_key(old) not in known:
            choice = listed(map(repr, names))
            raise InputError(f"{option(flag)} names {old!r}, and there is no such class. Choose from {choice}.")
        # A new name that is already a class takes that class's spelling.
        new = (
            " ".join(new.split()) if label_key(new) == label_key(old) else known.setdefault(label_key(new), new.strip())
        )
        if renames.setdefault(known[label_key(old)], new) != new:
            raise InputError(f"{option(flag)} gives {old!r} two new names. Keep one.")
    # A class that is merged into another follows that one, unless the two only pass their names along.
    old_keys = {label_key(name) for label in names for name in (label, *branches_of(label))}
    for old, new in renames.items():
        if renames.get(new) == NO_CLASS or (new in renames and label_key(new) not in old_keys):
            renames[old] = renames[new]
    return renames


def still_needed(renames: Mapping[str, str], labels: Collection[str]) -> dict[str, str]:
    """Those of a run's renames that are safe for any later file: the ones that leave all its `labels` as they are."""
    return {old: new for old, new in renames.items() if all(new_name(label, {old: new}) == label for label in labels)}


def new_name(label: str, renames: Mapping[str, str]) -> str:
    """The label's name now. A renamed branch takes the labels below it along, unless it moves below itself."""
    by_key = {label_key(old): new for old, new in renames.items()}
    for name in (label, *reversed(branches_of(label))):
        new = by_key.get(label_key(name))
        if new and (name == label or label_key(name) not in map(label_key, branches_of(new))):
            return new if new == NO_CLASS else new + label[len(name) :]
    return label


def renamed(examples: Examples, renames: Mapping[str, str], blank: str | None = None) -> Examples:
    """The examples with their labels' new names. A row without a label gets `blank`, if that is given."""

    @functools.cache
    def rename(row: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(new_name(label, renames) for label in row)) or ((blank,) if blank else ())

    return dataclasses.replace(examples, labels=examples.labels and list(map(rename, examples.labels)))


def with_spellings(examples: Examples, known: Iterable[str]) -> Examples:
    """The examples with each label that is one of the `known` ones spelt as it is there."""
    spellings = {label_key(label): label for label in known}
    return renamed(examples, {label: spellings.get(label_key(label), label) for label in labels_in(examples)})


def labels_in(*parts: Examples | None) -> set[str]:
    return {label for part in parts if part for row in part.labels or () for label in row}


def warn_of_new_labels(file: LabelledFile, *known: Examples | None) -> str:
    """Warns of the file's labels that the `known` examples lack, and returns them as a list for a message."""
    if new := listed(map(repr, sorted(labels_in(file.examples) - labels_in(*known) - {NO_CLASS}))):
        _LOG.warning("%s brings new labels, so check their spelling: %s.", file.name, new)
    return new


def _split(text: str, known: Mapping[str, str]) -> tuple[str, str]:
    """Cuts OLD=NEW where a known class ends, since a name may have an equals sign of its own."""
    cuts = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="]
    if not cuts:
        raise InputError(f"{option('rename')} takes OLD=NEW, not {text!r}.")
    return next((cut for cut in cuts if label_key(cut[0]) in known), cuts[0])
