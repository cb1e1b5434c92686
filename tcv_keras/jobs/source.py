"""Reads what a user asks to train on, and refuses a bad request before TensorFlow is imported."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.audit import check_labels
from tcv_keras.data.checked import with_checked
from tcv_keras.data.classes import read_classes, with_classes
from tcv_keras.data.corrections import correct_by_text, merge_files
from tcv_keras.data.examples import Dataset, Examples, LabelledFile
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.picking import has_first_sheet
from tcv_keras.data.plain_texts import with_plain_texts
from tcv_keras.data.renaming import Renames, labels_in, new_name, read_renames, renamed, with_spellings
from tcv_keras.data.repeats import without_repeats
from tcv_keras.data.splits import Split, sample, split_dataset
from tcv_keras.data.tasks import TASKS, load_task
from tcv_keras.data.user_files import (
    as_data,
    dataset_from_frame,
    read_dataset,
    read_examples,
    read_labelled_file,
    stream_texts,
)
from tcv_keras.errors import InputError, option
from tcv_keras.files.paths import PathLike
from tcv_keras.files.streaming import Collector
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan.defaults import PUBLIC_SOURCES
from tcv_keras.plan.family import DataFacts
from tcv_keras.plan.options import Options
from tcv_keras.plan.planner import Plan, make_plan, unused_settings
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.runs.run import Run
from tcv_keras.startup import load_tensorflow
from tcv_keras.tables.columns import Columns, NoLabels
from tcv_keras.tables.frames import frame_as_file, is_frame
from tcv_keras.tables.text_files import Dialect
from tcv_keras.text.language import ENGLISH, find_language

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Source:
    """Where the texts are: a path or lists in `data` and `labels`, or else a benchmark `task`."""

    data: PathLike | Iterable[Any] | None = None
    labels: Iterable[Any] | None = None
    task: str | None = None
    test_data: PathLike | None = None
    columns: Columns = dataclasses.field(default_factory=Columns)
    data_dir: PathLike | None = None
    more_data: Sequence[Any] = ()  # These files add rows to `data`, or are review sheets that correct it.
    classes: Any = None  # The class names may have any form that `read_classes` takes.
    weights: Iterable[float] | None = None  # The weights say how much each text of a list counts.
    dialect: Dialect = dataclasses.field(default_factory=Dialect)
    checked: Any = None  # This is a file or frame with a random sample of real traffic.
    no_class: str | None = None  # Rows with this label have no class.
    rename: Renames = None
    corrections: Any = None  # The labels of this file or frame replace those of all rows with the same text.

    @property
    def folder(self) -> Path | None:
        return Path(self.data_dir).expanduser() if self.data_dir else None

    @property
    def _test_source(self) -> Any:
        return self.test_data if is_frame(self.test_data) else str(self.test_data or "") or None

    def read(self, allow_unlabelled: bool = False) -> Dataset:
        """Reads all the files as plain text, corrects their labels, and gives their classes the new names."""
        classes = {} if self.classes is None else read_classes(self.classes, dialect=self.dialect)
        has_data = self.classes is None or self.data is not None or self.task is not None
        dataset = self._read_data(allow_unlabelled) if has_data else self._without_data()
        parts = {name: part for name in ("train", "dev", "test") if (part := getattr(dataset, name)) is not None}
        columns, checked = self.columns.after({"columns": dataset.columns}), None
        if self.checked is not None:
            checked = read_labelled_file(as_data(self.checked), columns, self.dialect, keep_blank=True)
            parts["checked"] = checked.examples
        parts, notes = merge_files(parts, dataset.later_files, checked, columns.label_separator)
        if self.task is None and dataset.train.kind == "classes":
            converted = {name: with_plain_texts(part) for name, part in parts.items()}
            parts = {name: part for name, (part, _) in converted.items()}
            if mails := sum(count for _, count in converted.values()):
                notes.append(f"Texts that are mail or HTML, and are read as plain text: {mails:,}.")
        if self.corrections is not None:
            parts, more = correct_by_text(parts, self._corrections(parts["train"], columns), columns.label_separator)
            notes += more
        if renames := read_renames(self.rename, {*classes, *labels_in(*parts.values())}, self.no_class):
            parts = {name: renamed(part, renames) for name, part in parts.items()}
        checked = checked and checked._replace(examples=parts.pop("checked"))
        changes: dict[str, Any] = parts | {"notes": (*dataset.notes, *notes), "renames": renames, "later_files": ()}
        dataset = dataclasses.replace(dataset, **changes)
        if self.classes is not None:
            merged: dict[str, list[str]] = {}
            for name, descriptions in classes.items():
                merged.setdefault(new_name(name, renames), []).extend(descriptions)
            dataset = with_classes(dataset, merged)
        elif has_first_sheet(dataset):  # The classes' names make up for the few texts that some of them have.
            dataset = with_classes(dataset, {label: [] for label in sorted(labels_in(dataset.train))})
        return with_checked(dataset, checked) if checked else dataset

    def _corrections(self, train: Examples, columns: Columns) -> LabelledFile:
        several_labels = any(len(row) != 1 for row in train.labels or ())
        file = read_labelled_file(as_data(self.corrections), columns, self.dialect, several_labels)
        if file.examples.kind != train.kind:
            raise InputError(f"{file.name} holds another kind of data than the training file: match their columns.")
        examples = with_plain_texts(file.examples)[0] if train.kind == "classes" else file.examples
        return file._replace(examples=with_spellings(examples, labels_in(train)))

    def _without_data(self) -> Dataset:
        name = Path(self.classes).name if isinstance(self.classes, str | Path) else "classes"
        test = None
        if self._test_source is not None:
            test = read_examples(self._test_source, self.columns, dialect=self.dialect)
        return Dataset(name, Examples([], []), test=test)

    def unlabelled(self, file: str, dataset: Dataset) -> Examples:
        """Reads a file of further texts by the columns of the training file."""
        columns, pairs = Columns(trained=dataset.columns), dataset.train.kind == "pairs"
        texts, texts_b = Collector(), list[str]()
        for text, *other in stream_texts(file, columns, pairs, joins_sheets=True, dialect=self.dialect):
            texts.append(text)
            texts_b += other
        return Examples(texts.done(), texts_b=texts_b) if pairs else with_plain_texts(Examples(texts.done()))[0]

    def knowledge_folder(self, settings: KnowledgeSettings) -> Path:
        """Compiles the knowledge base unless the cache has it. This needs TensorFlow."""
        load_tensorflow()
        from tcv_keras.knowledge.sources import compiled_folder

        columns = ColumnFlags.of(settings)
        return compiled_folder(settings.kb, self.folder, settings.typical_concepts, columns, dialect=self.dialect)

    def _read_data(self, allow_unlabelled: bool) -> Dataset:
        def read(data: Any) -> Dataset:
            test, columns = self._test_source, self.columns
            return read_dataset(data, test, columns, allow_unlabelled, self.more_data, dialect=self.dialect)

        if (self.data is None) == (self.task is None):
            raise InputError(f"Give either {option('data')} or {option('task')}, which is one of {', '.join(TASKS)}.")
        if self.weights is not None and (self.labels is None or is_frame(self.data)):
            raise InputError("`sample_weight` goes with lists of texts and labels. Give those, or leave it out.")
        if isinstance(self.data, str | os.PathLike):
            if self.labels is not None:
                raise InputError("A file brings its own labels. Give the texts as a list, or leave `labels` out.")
            return read(str(self.data))
        if is_frame(self.data) and self.labels is None:
            return read(self.data)
        if is_frame(self.data) and self.test_data is None:
            return dataset_from_frame(self.data, self.labels, self.columns)
        if self._test_source is not None or self.columns != Columns():
            raise InputError(f"{option('test_data')} and the choice of columns go with a file. Leave them out.")
        if self.data is not None:
            dataset = dataset_from_lists(self.data, self.labels)
            return dataset if self.weights is None else _with_weights(dataset, self.weights)
        return load_task(str(self.task).lower(), self.folder)


def _with_weights(dataset: Dataset, given: Iterable[float]) -> Dataset:
    """Leaves out the rows without weight, and scales the others' weights to a mean of 1."""
    weights = np.array(list(given), float)
    if dataset.train.kind != "classes" or weights.shape != (len(dataset.train),):
        raise InputError("`sample_weight` needs one number for each labelled text, and no text may be missing.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("`sample_weight` takes numbers from 0 up, and not every weight may be zero.")
    kept = np.flatnonzero(weights)
    train = dataclasses.replace(dataset.train.take(kept), weights=(weights[kept] / weights[kept].mean()).tolist())
    return dataclasses.replace(dataset, train=train)


def prepare(source: Source, options: Options) -> tuple[Dataset, DataFacts]:
    """Reads and checks the data, and returns it with what a plan needs to know of it."""
    if teacher := options.given.get("teacher"):
        Run(teacher)  # A wrong path is refused before the data is read.
    model = options.given.get("model") or (source.columns.is_unlabelled and "tcv")
    try:
        dataset = source.read(allow_unlabelled=model == "tcv")
    except NoLabels as error:
        raise InputError(
            f"{error} `tcv discover` picks the texts to label first, and {option('model', 'tcv')} learns text vectors "
            "without labels."
        ) from None
    kind, texts = dataset.train.kind, dataset.train.texts
    if kind != "unlabelled":
        dataset = without_repeats(dataset)
        check_labels(dataset)
    file = options.given.get("unlabelled")
    unlabelled_rows = len(source.unlabelled(file, dataset)) if file else 0
    if file and not unlabelled_rows:
        raise InputError(f"{file} has no texts. Check that it was saved in full.")
    language = options.given.get("language", "auto")
    if language.lower() == "auto" and (language := find_language(texts)) != ENGLISH:
        message = "The texts look like %r, not English, so the defaults are multilingual. %s overrides this."
        _LOG.warning(message, language, option("language"))
    has_only_names = dataset.dev is not None and not dataset.dev
    facts = DataFacts.of(kind, texts, language, has_only_names, dataset.train.labels or ())
    return dataset, dataclasses.replace(facts, unlabelled_rows=unlabelled_rows, task=(source.task or "").lower())


def announced_plan(options: Options, data: DataFacts) -> Plan[Any]:
    """Makes the plan, and tells the user of it and of any of their settings that it has no use for."""
    plan = make_plan(options, data)
    _LOG.info("Training %s", plan)
    for name, models in unused_settings(options, plan).items():
        _LOG.warning("%s has no effect here. It applies to %s.", option(name), models)
    return plan


def with_teachers_lists(options: Options) -> Options:
    """A student is taught what its teacher knows, so it needs the same lists unless the user names others."""
    if not options.given.get("teacher") or "kb" in options.given:
        return options
    settings = Run(options.given["teacher"]).config["settings"]
    if set(settings["kb"].lower().split(",")) <= {"none", *PUBLIC_SOURCES}:
        return options
    _LOG.info("The student gets its teacher's knowledge base, %s. %s names another.", settings["kb"], option("kb"))
    sources = {name: value for name, value in settings.items() if name in ("kb", *ColumnFlags._fields)}
    return options.changed(**sources | dict(options.given))


def split_for(source: Source, dataset: Dataset, plan: Plan[Any], fold: int = 0) -> Split:
    cut = plan.splitting
    if dataset.train.kind == "unlabelled":
        texts = sample(dataset.train, cut.train_size or len(dataset.train), cut.split_seed)
        return Split(texts, texts, texts.take([]))
    split = split_dataset(dataset, fold, cut.folds, cut.dev_share, cut.train_size, cut.split_seed, cut.per_class)
    if not (file := plan.values.get("unlabelled")):
        return split
    # An unlabelled file that happens to hold the test texts must not put them into training.
    rows = source.unlabelled(file, dataset)
    others = rows.take(np.flatnonzero(~rows.repeats(split.dev.joined(split.test).repeat_keys())))
    kept = list(zip(*others.text_columns, strict=True))
    if len(kept) < len(rows):
        _LOG.info("%s: left out %d texts that repeat a development or test text.", file, len(rows) - len(kept))
    return dataclasses.replace(split, unlabelled=kept)


@contextlib.contextmanager
def options_of(recipe: str | None, settings: dict[str, Any]) -> Iterator[Options]:
    """A run records its settings as JSON, so a data frame among them is a file until the block ends."""
    framed = [name for name in ("kb", "unlabelled") if is_frame(settings.get(name))]
    with contextlib.ExitStack() as stack:
        paths = {name: str(stack.enter_context(frame_as_file(settings[name]))) for name in framed}
        yield with_teachers_lists(Options.of(recipe, **settings | paths))
