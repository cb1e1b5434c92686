"""Reads `tfds:NAME` and `tfds:NAME@SPLIT`. TensorFlow is imported only when one is asked for."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.startup import load_tensorflow
from tcv_keras.tables.formats import Record

PREFIX = "tfds:"


def split_sources(source: str) -> dict[str, str]:
    """Maps each split's name to its own source. A source that names its split has no others."""
    if "@" in source:
        return {}
    return {split: f"{source}@{split}" for split in _prepared(source.removeprefix(PREFIX)).info.splits}


def records(source: str) -> Iterator[Record]:
    """Yields the text and number features of each example, with classes by name."""
    name, _, split = source.removeprefix(PREFIX).partition("@")
    builder = _prepared(name)
    splits = list(builder.info.splits)
    if not split and len(splits) == 1:
        split = splits[0]
    if split not in splits:
        raise InputError(f"{source}: name a split, as {PREFIX}{name}@SPLIT. It has {', '.join(splits)}.")
    features = {
        key: feature
        for key, feature in builder.info.features.items()
        if hasattr(feature, "names") or getattr(feature, "shape", None) == ()
    }
    examples = builder.as_dataset(split=split, shuffle_files=False).as_numpy_iterator()
    for number, example in enumerate(examples, start=1):
        yield number, {key: _plain(example[key], feature) for key, feature in features.items()}


def _plain(value: Any, feature: Any) -> object:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_plain(item, feature) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(feature, "names"):
        return feature.int2str(value) if value >= 0 else None  # A withheld label is -1.
    return value


@functools.cache
def _prepared(name: str) -> Any:
    """Returns the builder, with its data under $TFDS_DATA_DIR, fetched from the publisher if need be."""
    load_tensorflow()
    import tensorflow_datasets as tfds

    try:
        with contextlib.redirect_stdout(sys.stderr):  # TFDS prints its progress.
            builder = tfds.builder(name, try_gcs=False)
            if not builder.is_prepared():
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except tfds.core.DatasetNotFoundError as error:
        raise InputError(f"TFDS has no data set {name!r}: give a name from its catalogue.") from error
    except Exception as error:  # Each builder is its own program, and fails in its own way.
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"TFDS could not prepare {name} ({cause}). Prepare it elsewhere and set TFDS_DATA_DIR."
        ) from error
    return builder
