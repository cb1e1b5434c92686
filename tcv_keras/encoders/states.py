"""Keeps a frozen encoder's states on disk, so that each text is encoded once, whatever the fold, seed or run."""

import contextlib
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.encoders.checkpoint import fastest_policy
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.files.cache import cache_dir, states_limit, trim, value_digest
from tcv_keras.layers.indexing import Words
from tcv_keras.text.tokens import as_strings

_BATCH_PIECES = 2048


class StateSupply:
    """Adds stored states to what a model is given. This one has none, so the model's encoder computes them."""

    def states(self, texts: tf.Tensor) -> tf.Tensor | None:
        return None

    def to_features(self, features: dict[str, Any]) -> dict[str, Any]:
        return features | {"states": self.states(features["text"])} if "text" in features else features

    def to_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` takes `Words`, and now gets them with their states."""

        def supplied(*texts: Words) -> Any:
            return function(*(words._replace(states=self.states(words.raw)) for words in texts))

        return supplied


NO_STATES = StateSupply()


class _StoredStates(StateSupply):
    def __init__(self, store: sqlite3.Connection, width: int) -> None:
        self._store, self._width = store, width

    def states(self, texts: tf.Tensor) -> tf.Tensor:
        found = tf.numpy_function(self._read, [texts], tf.float16, stateful=False)
        return tf.cast(tf.ensure_shape(found, [None, None, self._width]), tf.float32)

    def row(self, text: bytes, column: str) -> Any:
        return self._store.execute(f"SELECT {column} FROM states WHERE text = ?", (text,)).fetchone()

    def _read(self, batch: np.ndarray) -> np.ndarray:
        rows = [np.frombuffer(self.row(text, "states")[0], np.float16) for text in batch]
        padded = np.zeros((len(rows), max(map(len, rows))), np.float16)
        for target, row in zip(padded, rows, strict=True):
            target[: len(row)] = row
        return padded.reshape(len(rows), -1, self._width)


def cached_states(encoder: Encoder | None, texts: Iterable[str]) -> StateSupply:
    """Encodes those of `texts` that the cache lacks, and returns their supply. Only a frozen encoder has a cache."""
    if encoder is None or encoder.tunable or encoder.cuts_at_spaces:
        return NO_STATES
    transformer = encoder.transformer
    settings = [encoder.revision, len(transformer.blocks), transformer.pooled_blocks, encoder.max_length]
    settings += [encoder.prompt, encoder.pooling, encoder.rule]
    path = cache_dir("states") / f"{value_digest(settings)[:20]}.sqlite"
    trim(path.parent, states_limit())
    with contextlib.suppress(OSError):  # A read-only cache can still be read.
        path.touch()
    store = sqlite3.connect(path, timeout=600, check_same_thread=False)
    store.execute("CREATE TABLE IF NOT EXISTS states (text BLOB PRIMARY KEY, states BLOB)")
    supply = _StoredStates(store, encoder.width)
    weakref.finalize(supply, store.close)
    missing = [text for text in dict.fromkeys(as_strings(list(texts)).numpy()) if not supply.row(text, "1")]
    for rows in _encode(encoder, missing) if missing else ():
        with store:
            store.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
    return supply


def _encode(encoder: Encoder, texts: list[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    """Yields batches of texts with their float16 states, less the padding."""
    strings = [tf.TensorSpec([None], tf.string)]
    encode = tf.function(encoder.in_precision(fastest_policy()), input_signature=strings, autograph=False)
    masks = (encoder.read(tf.constant(texts[start : start + 1024]))[1] for start in range(0, len(texts), 1024))
    lengths = np.concatenate([np.count_nonzero(mask, axis=1) for mask in masks])
    order = np.argsort(lengths, kind="stable")
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // _BATCH_PIECES)) + 1
    with tqdm(total=lengths.sum(), desc="Encoding (once)", unit="piece", leave=False, disable=None) as bar:
        for rows in np.split(order, cuts):
            batch = [texts[row] for row in rows]
            states = encode(batch).numpy()
            sizes = states.shape[1] - states.any(axis=2)[:, ::-1].argmax(axis=1)
            yield [
                (text, own[:size].astype(np.float16).tobytes())
                for text, own, size in zip(batch, states, sizes, strict=True)
            ]
            bar.update(lengths[rows].sum())
