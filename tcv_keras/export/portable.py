"""What a portable TFLite file needs beside itself: its description as JSON, and texts that are cut to fit."""

import hashlib
import logging
import zlib
from pathlib import Path
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.errors import option
from tcv_keras.export.checking import Rows
from tcv_keras.export.edge import encode, read_description

_LOG = logging.getLogger(__name__)


def describe_file(path: Path) -> dict[str, Any]:
    """The description for the JSON file, which also says which TFLite file it belongs to."""
    content = path.read_bytes()
    checksums = {"sha256": hashlib.sha256(content).hexdigest(), "adler32": zlib.adler32(content)}
    return read_description(content) | {"size": len(content)} | checksums


def description_path(path: Path) -> Path:
    # The suffix is added to the whole name, because tickets.json beside tickets.tflite may well be the training data.
    return path.with_name(f"{path.name}.json")


def cut_rows(rows: Rows, max_bytes: int) -> Rows:
    """Cuts the texts to `max_bytes`, as a client would."""
    return [tuple(encode(text, max_bytes).data.decode() for text in row) for row in rows]


def report_limit(dev: Examples, max_bytes: int) -> dict[str, int]:
    cut = sum(encode(text, max_bytes).is_cut for column in dev.text_columns for text in column)
    if cut:
        message = "%d development texts are over %d bytes and would be cut. Raise %s."
        _LOG.warning(message, cut, max_bytes, option("max_bytes"))
    return {"max_bytes": max_bytes, "truncated_texts": cut}
