"""Turns a request to train into data and a recipe, and refuses a bad one before TensorFlow is imported."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras import plan as recipes
from tcv_keras.data.audit import check_labels, without_learned_test_rows
from tcv_keras.data.classes import read_classes, with_classes
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.tasks import TASKS, load_task
from tcv_keras.data.tfds_source import PREFIX
from tcv_keras.data.user_files import dataset_from_frame, read_dataset, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan import Recipe
from tcv_keras.plan.settings import DEFAULT_ENCODER, NAMES_ENCODER
from tcv_keras.runs import run as run_folder
from tcv_keras.runs.draft import refuse_to_overwrite
from tcv_keras.startup import each_op_on_one_thread, load_tensorflow, tune_for_skip_gram
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.formats import is_frame
from tcv_keras.text.language import ENGLISH, find_language

_LOG = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Source:
    """A path or lists in `data` and `labels`, or else a benchmark `task`."""

    data: PathLike | Iterable[Any] | None = None
    labels: Iterable[Any] | None = None
    task: str | None = None
    test_data: PathLike | None = None
    columns: Columns = dataclasses.field(default_factory=Columns)
    data_dir: PathLike | None = None
    more_data: Sequence[Any] = ()  # Further files, which add to `data` and correct it.
    classes: Any = None  # As `read_classes` takes them.
    weights: Iterable[float] | None = None  # With lists: how much each text counts.

    @property
    def folder(self) -> Path | None:
        return Path(self.data_dir).expanduser() if self.data_dir else None

    @property
    def _test_source(self) -> Any:
        return self.test_data if is_frame(self.test_data) else str(self.test_data or "") or None

    def read(self, allow_unlabelled: bool = False) -> Dataset:
        if self.classes is None:
            return self._read_data(allow_unlabelled)
        classes = read_classes(self.classes)
        if self.data is not None or self.task is not None:
            return with_classes(self._read_data(allow_unlabelled), classes)
        name = Path(self.classes).name if isinstance(self.classes, str | Path) else "classes"
        test = None if self._test_source is None else read_examples(self._test_source, self.columns)
        return with_classes(Dataset(name, Examples([], []), test=test), classes)

    def _read_data(self, allow_unlabelled: bool) -> Dataset:
        if (self.data is None) == (self.task is None):
            raise InputError(f"Give either --data=FILE or --task, which is one of {', '.join(TASKS)}.")
        if self.weights is not None and (self.labels is None or is_frame(self.data)):
            raise InputError("`sample_weight` goes with lists of texts and labels. Give those, or leave it out.")
        if isinstance(self.data, str | os.PathLike):
            if self.labels is not None:
                raise InputError("A file brings its own labels. Give the texts as a list, or leave `labels` out.")
            if str(self.data).startswith(PREFIX):
                load_tensorflow()
            return read_dataset(str(self.data), self._test_source, self.columns, allow_unlabelled, self.more_data)
        if is_frame(self.data) and self.labels is None:
            return read_dataset(self.data, self._test_source, self.columns, allow_unlabelled)
        if is_frame(self.data) and self.test_data is None:
            return dataset_from_frame(self.data, self.labels, self.columns)
        if self._test_source is not None or self.columns != Columns():
            raise InputError("--test_data and the column flags go with --data=FILE. Leave them out, or name a file.")
        if self.data is not None:
            dataset = dataset_from_lists(self.data, self.labels)
            return dataset if self.weights is None else _weighted(dataset, self.weights)
        load_tensorflow()
        return load_task(str(self.task).lower(), self.folder)


def _weighted(dataset: Dataset, given: Iterable[float]) -> Dataset:
    """Leaves out the rows without weight, and scales the others' weights to a mean of 1."""
    weights = np.array(list(given), float)
    if dataset.train.kind != "classes" or weights.shape != (len(dataset.train),):
        raise InputError("`sample_weight` needs one number for each labelled text, and no text may be missing.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("`sample_weight` takes numbers from 0 up, and not every weight may be zero.")
    kept = np.flatnonzero(weights)
    train = dataclasses.replace(dataset.train.take(kept), weights=(weights[kept] / weights[kept].mean()).tolist())
    return dataclasses.replace(dataset, train=train)


def prepare(source: Source, recipe_name: str, settings: Mapping[str, Any]) -> tuple[Dataset, Callable[..., Recipe]]:
    """The checked data, and a function from further settings to the recipe suited to it."""
    overrides = dict(settings)
    model = overrides.pop("model", None)
    first = recipes.resolve(
        recipe_name, model or ("ccrcnn" if overrides.get("vectors") == "encoder" else "tcv"), **overrides
    )
    if first.teacher:
        run_folder.read_run(Path(first.teacher).expanduser(), run_folder.CONFIG)
    dataset = source.read(allow_unlabelled=model == "tcv")
    kind = dataset.train.kind
    if kind != "unlabelled":
        dataset = without_learned_test_rows(dataset)
        check_labels(dataset)
    if first.language.lower() == "auto":
        overrides["language"] = language = find_language(dataset.train.texts)
        if language != ENGLISH:
            _LOG.warning(
                "The texts are not English (they look like %r), so the defaults are multilingual, without WordNet. "
                "--language overrides this.",
                language,
            )
    columns = Columns(trained=dataset.columns)
    if first.unlabelled and not any(stream_texts(first.unlabelled, columns, kind == "pairs", joins_sheets=True)):
        raise InputError(f"{first.unlabelled} has no texts. Check that it was saved in full.")
    task = source.task and source.task.lower()
    if not model:
        # Only CCRCNN keeps to a time budget.
        needs_ccrcnn = first.has_encoder or bool(first.time_budget)
        model = recipes.default_model(task, kind, needs_ccrcnn, dataset.train)
    if model == "ccrcnn" and kind != "classes":
        raise InputError(f"CCRCNN needs single texts with labels, which {dataset.name} does not have. Use --model=tcv.")
    if model == "tcv" and kind != "pairs" and first.has_encoder:
        raise InputError("An encoder goes with CCRCNN on labelled texts, or with pairs. Leave out --model=tcv.")

    def resolve(**more: Any) -> Recipe:
        return recipes.resolve(recipe_name, model, dataset.train, task, **overrides | more)

    recipe = resolve()
    has_cosines = recipe.class_cosines and recipe.has_encoder
    has_only_names = dataset.dev is not None and not dataset.dev
    if has_only_names and (not has_cosines or recipe.folds or recipe.teacher):
        raise InputError(
            "So few examples need the default classifier with its encoder, and allow no --folds. "
            "Leave out --recipe, --vectors and the like, or add examples."
        )
    if has_only_names:
        swapped = {"encoder": NAMES_ENCODER} if recipe.encoder == DEFAULT_ENCODER else {}
        overrides = {"tune_encoder": False} | swapped | overrides
        recipe = resolve()
    if recipe.unlabelled and not (recipe.teacher or has_cosines):
        raise InputError("--unlabelled needs the default classifier with its encoder, or else a --teacher to label it.")
    if (
        recipe_name == "default"
        and kind == "classes"
        and not recipe.has_encoder
        and not {"vectors", "encoder"} & {*settings}
    ):
        _LOG.info("Training without an encoder, as --recipe=small does. --encoder=%s adds one.", DEFAULT_ENCODER)
    for name, scope in recipe.idle(settings, kind).items():
        _LOG.warning("--%s has no effect here. It applies to %s.", name, scope.title)
    return dataset, resolve


def launch(
    source: Source, recipe_name: str, settings: Mapping[str, Any], out: PathLike | None, overwrite: bool
) -> Path | None:
    """Trains, and returns the run folder. Of several workers, only the chief has one."""
    folder = Path(out).expanduser() if out else None
    # This must be settled before a benchmark is read, which starts TensorFlow.
    model = settings.get("model") or recipes.default_model(source.task and source.task.lower(), "classes")
    has_own_threads = settings.get("workers", 1) != 1 and model == "tcv"
    if model == "tcv":
        tune_for_skip_gram()
    with each_op_on_one_thread() if has_own_threads else contextlib.nullcontext():
        if os.environ.get("TF_CONFIG"):
            load_tensorflow()
            from tcv_keras.training import devices

            devices.join()
        if folder:
            refuse_to_overwrite(folder, overwrite)
        dataset, resolve = prepare(source, recipe_name, settings)
        recipe = resolve()
        if dataset.train.kind == "unlabelled" and (recipe.folds or recipe.seeds > 1):
            raise InputError(f"{dataset.name} has no labels, so repeats have no score. Leave out --folds and --seeds.")
        if recipe.model == "tcv":  # The data may have chosen it.
            tune_for_skip_gram()
        load_tensorflow()
        from tcv_keras.jobs.train import train_run
        from tcv_keras.knowledge.sources import compiled_concepts, compiled_folder

        if "typical_concepts" in settings:
            kept = compiled_concepts(
                compiled_folder(recipe.kb, source.folder, recipe.typical_concepts, ColumnFlags.of(recipe))
            )
            if kept != recipe.typical_concepts:
                _LOG.warning("--typical_concepts has no effect here. %s was compiled with %d.", recipe.kb, kept)
        return train_run(dataset, recipe, recipe_name, folder, source.folder, overwrite)
