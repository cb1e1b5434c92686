"""What the builders share: preparing once for each content of the source files, and reading back."""

import abc
import contextlib
import csv
import io
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import tensorflow as tf
import tensorflow_datasets as tfds

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.errors import InputError, option
from tcv_keras.files.cache import cache_dir, cache_lock, content_digest, value_digest
from tcv_keras.files.downloads import DAMAGED_ARCHIVE_ERRORS
from tcv_keras.files.streaming import Collector

Row = dict[str, str | float]

_LOG = logging.getLogger(__name__)


class Benchmark(tfds.core.GeneratorBasedBuilder):
    """Builds a benchmark from local files, given by role as `downloads.find` returns them."""

    VERSION = tfds.core.Version("1.1.0")  # Raise it when a builder's output changes: it names the cache.

    TASK: ClassVar[str]
    SIZES: ClassVar[dict[str, int]]  # The published benchmark has this many rows in each split.
    UNIT: ClassVar[str]  # This says what a row is, in the plural.
    LABELS: ClassVar[tuple[str, ...]]

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.files = files
        digests = {role: content_digest(path) for role, path in files.items()}
        self.checksums = {files[role].name: digest for role, digest in digests.items()}
        with _quiet():
            super().__init__(data_dir=cache_dir("tfds") / value_digest(digests)[:16])

    @abc.abstractmethod
    def rows(self, split: str) -> Iterator[Row]:
        """Parses one split from the source files, in a fixed order."""

    def row_features(self) -> dict[str, Any]:
        return {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=self.LABELS)}

    def to_examples(self, columns: Mapping[str, list[Any]]) -> Examples:
        return Examples(columns["text"], [(self.LABELS[label],) for label in columns["label"]])

    def load(self) -> Dataset:
        """Returns every split, under a name that says so if they are not the whole benchmark."""
        with _quiet():
            prepared = self.is_prepared()
        if not prepared:
            _LOG.info("Preparing %s from %s", self.TASK, ", ".join(map(str, self.files.values())))
        with _quiet():
            with cache_lock(Path(self.data_dir_root)):
                self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
            if not self.info.splits:  # Another process prepared it while this one waited.
                self.info.read_from_directory(self.data_dir)
            splits = {split: self._read(split) for split in self.SIZES}
        notes = tuple(
            self._size_note(split, len(examples))
            for split, examples in splits.items()
            if len(examples) != self.SIZES[split]
        )
        name = f"{self.TASK}-partial" if notes else self.TASK
        return Dataset(name, splits["train"], splits.get("dev"), splits.get("test"), self.checksums, notes)

    def _size_note(self, split: str, size: int) -> str:
        relation = "of" if size < self.SIZES[split] else "rows in place of"
        return (
            f"The {split} split is {size:,} {relation} the {self.SIZES[split]:,} {self.UNIT} "
            "of the benchmark, so figures are not comparable with published ones."
        )

    def _read(self, split: str) -> Examples:
        # as_dataset parses row by row, which takes several times as long as parsing whole batches.
        layout = {name: tf.io.FixedLenFeature([], kind.tf_dtype) for name, kind in self.info.features.items()}
        records = tf.data.TFRecordDataset([str(shard) for shard in self.info.splits[split].filepaths])
        columns: dict[str, Any] = {name: Collector() if name == "text" else [] for name in layout}
        for serialized in records.batch(4096):
            batch = {name: values.numpy() for name, values in tf.io.parse_example(serialized, layout).items()}
            for name, values in batch.items():
                for value in map(bytes.decode, values) if values.dtype == object else values.tolist():
                    columns[name].append(value)
        return self.to_examples({name: kept.done() if name == "text" else kept for name, kept in columns.items()})

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(self.row_features()),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(split) for split in self.SIZES}

    def _generate_examples(self, split: str) -> Iterator[tuple[int, Row]]:
        source = self.files.get(split) or " or ".join(map(str, self.files.values()))
        advice = f"replace it with the original {self.TASK} data, or pass your own file with {option('data')}."
        count = 0
        try:
            for count, row in enumerate(self.rows(split), start=1):
                yield count, row
        except (ValueError, LookupError, csv.Error, *DAMAGED_ARCHIVE_ERRORS) as error:
            raise InputError(f"{source} is malformed at {split} example {count + 1}: {advice}") from error
        if not count:
            raise InputError(f"{source} has no {split} examples: {advice}")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silences TFDS, which prints to standard output, logs each step and draws progress bars."""
    tfds.disable_progress_bar()
    disabled_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_before)
