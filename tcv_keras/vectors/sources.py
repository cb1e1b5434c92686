"""From the value of --vectors to a vector for each word worth having."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.text.tokens import normal_forms
from tcv_keras.vectors.derived import derive_vectors
from tcv_keras.vectors.files import read_vectors

_COMMON_WORDS = 40_000  # Kept from the top of a file, for words that training never sees.
_RANDOM_DIMENSIONS = 64
_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip")


def load_vectors(
    source: str, wanted: Sequence[str], seed: int = 0, spellings: Mapping[str, str] | None = None
) -> dict[str, np.ndarray]:
    """Vectors for the source's commonest words, and for those of `wanted` that it can supply.

    `source` is a vector file, a Hugging Face name or folder, or `none` for random vectors.
    `spellings` says how the `wanted` words were written before they were folded.
    """
    if source.lower() == "none":
        return dict(
            zip(
                wanted,
                np.random.default_rng(seed).normal(size=(len(wanted), _RANDOM_DIMENSIONS)),
                strict=True,
            )
        )
    path = Path(source).expanduser()
    if path.is_file():
        return _from_file(path, set(wanted))
    if not path.is_dir() and (path.suffix in _FILE_SUFFIXES or source.startswith((".", "/", "~"))):
        raise InputError(f"No vector file {path}. Give --vectors a file, a Hugging Face model or none.")
    return derive_vectors(source, wanted, spellings)


def _from_file(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    rows = read_vectors(path)
    while chunk := list(itertools.islice(rows, 20_000)):
        for form, (token, vector) in zip(normal_forms([token for token, _ in chunk]), chunk, strict=True):
            # "Apple" stands in for "apple" until the file has that spelling itself.
            is_new = form not in vectors and (form in wanted or len(vectors) < _COMMON_WORDS)
            if form and " " not in form and (is_new or (form in vectors and form == token)):
                vectors[form] = np.array(vector)
    if wanted and wanted.isdisjoint(vectors):
        raise InputError(f"{path} has a vector for no word of the training texts. Use vectors of their language.")
    return vectors
