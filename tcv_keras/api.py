"""The functions at the package root. TensorFlow is imported only to train, or when a Keras model is asked for."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcv_keras.data.renaming import Renames
from tcv_keras.data.user_files import as_data, reading_of
from tcv_keras.errors import InputError, option
from tcv_keras.files.paths import PathLike
from tcv_keras.process.threads import refuse_forked_process
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.frames import Frame
from tcv_keras.tables.text_files import Dialect

if TYPE_CHECKING:
    from tcv_keras.trained import TrainedModel


def fit(
    data: PathLike | Iterable[str] | Iterable[tuple[str, str]] | Frame | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: str | None = None,
    test_data: PathLike | Frame | None = None,
    columns: Columns | None = None,
    recipe: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    data_dir: PathLike | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    classes: PathLike | Iterable[str] | Frame | None = None,
    sample_weight: Iterable[float] | None = None,
    checked: PathLike | Frame | None = None,
    no_class: str | None = None,
    rename: Renames = None,
    corrections: PathLike | Frame | None = None,
    **settings: Any,
) -> "TrainedModel":
    """Trains a model, and returns it as opened from its new run folder.

    Args:
        data: A path, a list of `pathlib.Path`, a data frame, a list of texts, or a list of pairs of texts.
        labels: For each item of a list, a label, a list of labels, a row of 0 and 1, or a pair's score.
        task: The name of a benchmark, in place of `data`.
        test_data: A file or data frame of test texts. Without it, a tenth of `data` is scored and then learned.
        columns: Which columns to read. Keywords such as `text_column="body"` do the same.
        recipe: "default", "small", "accurate" or "paper".
        out: The run folder, by default a new one under runs/. With `overwrite`, it may hold a finished run.
        data_dir: A folder with the files of the benchmarks and public knowledge bases.
        encoding, separator, header, sheet: How the files are written, taxonomies included.
        classes: A file of class names, a list of them, or a dict from names to descriptions.
        sample_weight: How much each text of a list counts.
        checked: A random sample of real traffic with its right labels. Thresholds and the score rest on it.
        no_class: The label of the rows that belong to no class.
        rename: A dict from old names of classes to new ones, or a list of "OLD=NEW".
        corrections: A file or data frame whose labels replace those of all rows with the same text.
        settings: The other flags of `tcv train`.

    >>> model = tcv_keras.fit("examples/tickets.csv", kb="wordnet,examples/products.csv", out="runs/first")
    """
    # These are imported here, so that `load` imports nothing that trains.
    from tcv_keras.jobs.launch import launch
    from tcv_keras.jobs.source import Source, options_of

    columns = (columns or Columns()).taken_from(settings)
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and classes is None):
        labels, classes = None, labels  # The command's --labels is the file of classes.
    more = []
    if isinstance(data, list | tuple) and data and all(isinstance(each, os.PathLike) for each in data):
        data, *more = map(str, data)
    refuse_forked_process()
    dialect = Dialect(encoding, separator, header, sheet)
    source = Source(
        data,
        labels,
        task,
        test_data,
        columns,
        data_dir,
        more,
        classes,
        sample_weight,
        dialect,
        checked,
        no_class,
        rename,
        corrections,
    )
    with options_of(recipe, settings) as options:
        run = launch(source, options, out, overwrite)
    if run is None:
        raise SystemExit  # A worker other than the chief has done its part, and has no run to go on with.
    return load(run)


def discover(
    data: PathLike | Frame,
    out: PathLike,
    count: int = 300,
    *,
    groups: int | None = None,
    kb: str | None = None,
    run: "PathLike | TrainedModel | None" = None,
    threshold: float | str | None = None,
    min_precision: float | None = None,
    encoder: str | None = None,
    overwrite: bool = False,
    data_dir: PathLike | None = None,
    columns: Columns | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Groups texts by their meaning, and writes a page of the groups and a sheet of the texts to label first.

    Args:
        data: A file or data frame of texts.
        out: The .csv, .tsv, .xlsx or .jsonl file to write. The page gets its name, ending in .html.
        count: How many texts the sheet has.
        groups: How many groups to make. By default that is the square root of the number of texts, up to 100.
        kb: The knowledge base whose concepts and entities name the groups.
        run: A classifier. Only the texts that it declines are then grouped, and each group gets a `kind`.
        threshold, min_precision: When that classifier declines. By default its threshold is 0.5.
        encoder: The pretrained model that compares the texts.
        overwrite, data_dir, columns, reading: As for `fit`.

    >>> tcv_keras.discover("inbox.csv", "first.xlsx")["groups"][0]["name"]
    """
    from tcv_keras.answering.loaded_run import LoadedRun
    from tcv_keras.data.piles import Pile
    from tcv_keras.jobs import discover as job
    from tcv_keras.jobs.source import Source
    from tcv_keras.knowledge.columns import ColumnFlags

    asked = job.Discovery(Path(out).expanduser(), count, groups, kb, encoder, ColumnFlags.pop_from(reading))
    asked.check(data, overwrite)
    if run is None and (threshold, min_precision) != (None, None):
        raise InputError(f"A threshold says which texts a model declines. Give {option('run')}, or leave it out.")
    loaded = None if run is None else LoadedRun(Path(run) if isinstance(run, str | os.PathLike) else run.run)
    routing = (loaded, loaded.routing_threshold(threshold, min_precision)) if loaded else None
    columns, dialect = reading_of(reading, columns, loaded.run.config if loaded else {})
    pile = Pile.read(as_data(data), dataclasses.replace(columns, label="none"), dialect)
    return job.discover(pile, asked, Source(data_dir=data_dir, dialect=dialect), routing)


def load(run: PathLike) -> "TrainedModel":
    """Opens the folder `run`, which training wrote. No code in it is executed.

    >>> tcv_keras.load("runs/first").labels
    ('audio', 'billing', 'network', 'phones', 'printing')
    """
    from tcv_keras.trained import TrainedModel

    return TrainedModel(Path(run))
