"""The functions at the package root. TensorFlow is imported only when one is called."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcv_keras.runs import run as run_folder
from tcv_keras.startup import load_tensorflow, refuse_forked_process
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.formats import Frame, frame_as_file, is_frame
from tcv_keras.tables.text_files import reading_as

PathLike = str | os.PathLike[str]

if TYPE_CHECKING:
    from tcv_keras.trained import TrainedModel


def fit(
    data: PathLike | Iterable[str] | Iterable[tuple[str, str]] | Frame | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: str | None = None,
    test_data: PathLike | Frame | None = None,
    columns: Columns | None = None,
    recipe: str = "default",
    out: PathLike | None = None,
    overwrite: bool = False,
    data_dir: PathLike | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    classes: PathLike | Iterable[str] | Frame | None = None,
    sample_weight: Iterable[float] | None = None,
    **settings: Any,
) -> "TrainedModel":
    """Trains on a file, on lists, or on a benchmark `task`, and returns the model of the new run folder.

    `data` is a path, a list of `pathlib.Path`, a data frame, texts, or pairs of texts.
    `labels` has one label, a list of labels, a row of 0 and 1, or a pair's score for each text.
    `classes` is the file of `tcv train --labels`, a list of names, or a dict from names to descriptions.
    `settings` are the flags of `tcv train`, such as `kb="wordnet,products.csv"` or `epochs=5`.
    `sample_weight` says how much each text of a list counts.
    `encoding`, `separator`, `header` and `sheet` say how the files are written, taxonomies included.
    """
    from tcv_keras.jobs.launch import (
        Source,  # Here, so that `load` imports nothing that trains.
        launch,  # Here, so that `load` imports nothing that trains.
    )

    flags = [name for name in settings if name.removesuffix("_column") in vars(Columns())]
    columns = dataclasses.replace(
        columns or Columns(), **{name.removesuffix("_column"): settings.pop(name) for name in flags}
    )
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and classes is None):
        labels, classes = None, labels  # As the flag has it.
    more = []
    if isinstance(data, list | tuple) and data and all(isinstance(each, os.PathLike) for each in data):
        data, *more = map(str, data)
    refuse_forked_process()
    source = Source(data, labels, task, test_data, columns, data_dir, more, classes, sample_weight)
    with reading_as(encoding, separator, header, sheet):
        run = launch(source, recipe, frames_as_files(settings), out, overwrite)
    if run is None:
        raise SystemExit  # A worker other than the chief has done its part, and has no run to go on with.
    return load(run)


def load(run: PathLike) -> "TrainedModel":
    """Opens a run folder. No code in it is executed."""
    run_folder.read_run(Path(run).expanduser(), run_folder.CONFIG)  # A wrong path need not wait for TensorFlow.
    load_tensorflow()
    from tcv_keras.trained import TrainedModel

    return TrainedModel(Path(run))


def frames_as_files(settings: dict[str, Any]) -> dict[str, Any]:
    """A run records its settings as JSON, so a data frame among them goes into the cache."""
    framed = [name for name in ("kb", "unlabelled") if is_frame(settings.get(name))]
    return settings | {name: str(frame_as_file(settings[name])) for name in framed}
