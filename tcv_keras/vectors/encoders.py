"""Builds an `Encoder` from a Hugging Face model, and keeps a frozen one's states on disk."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.errors import InputError
from tcv_keras.files.cache import cache_dir, value_digest
from tcv_keras.knowledge.arrays import PAIR, hash_layout, pack_strings
from tcv_keras.layers.encoder import Encoder
from tcv_keras.layers.indexing import longest_list
from tcv_keras.layers.pieces import BytePairs, WordPieces
from tcv_keras.text.tokens import as_strings
from tcv_keras.vectors.checkpoint import Checkpoint
from tcv_keras.vectors.precision import fastest_policy

_BATCH_PIECES = 2048


def build_encoder(
    checkpoint: Checkpoint, blocks: int, pooled_blocks: int, max_length: int, tunable: bool = False
) -> Encoder:
    transformer = checkpoint.transformer(blocks, pooled_blocks)
    marks = checkpoint.pieces(["a"], special=True)[0]
    return Encoder(_pieces(checkpoint), transformer, (marks[0], marks[-1]), max_length, tunable, checkpoint.revision)


def _pieces(checkpoint: Checkpoint) -> WordPieces | BytePairs:
    stored = json.loads((checkpoint.folder / "tokenizer.json").read_bytes())
    model, ids = stored["model"], stored["model"]["vocab"]
    if model.get("continuing_subword_prefix") == "##":
        lower_case = bool((stored["normalizer"] or {}).get("lowercase"))
        return WordPieces(pack_strings(sorted(ids, key=ids.get)), model["unk_token"], lower_case)
    if "merges" not in model or (stored["pre_tokenizer"] or {}).get("type") != "ByteLevel":
        raise InputError(f"{checkpoint.name} has neither BERT's tokeniser nor RoBERTa's. Choose another --encoder.")
    # The vocabulary spells a printable byte as itself, and the others as the characters from 256 up.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    stand_ins = iter(range(256, 512))
    byte_ids = np.array([ids[chr(byte if byte in printable else next(stand_ins))] for byte in range(256)], np.int32)
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    keys = np.array([0, *(ids[left] * PAIR + ids[right] for left, right in pairs)])
    merged = np.array([0, *(ids[left + right] for left, right in pairs)], np.int32)
    order, buckets = hash_layout(keys)
    return BytePairs(byte_ids, keys[order], buckets, order.astype(np.int32), merged[order], longest_list(buckets))


@contextlib.contextmanager
def recalling(encoder: Encoder | None, texts: Iterable[str]) -> Iterator[None]:
    """Within this block, a frozen encoder takes only `texts`, and reads their states from the cache.

    Each text is encoded once, whatever the fold, seed or run.
    """
    if encoder is None or encoder.tunable:
        yield
        return
    settings = [
        encoder.revision,
        len(encoder.transformer.blocks),
        encoder.transformer.pooled_blocks,
        encoder.max_length,
    ]
    path = cache_dir("states") / f"{value_digest(settings)[:20]}.sqlite"
    with contextlib.closing(sqlite3.connect(path, timeout=600, check_same_thread=False)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS states (text BLOB PRIMARY KEY, states BLOB)")

        def stored(text: bytes, column: str) -> tuple | None:
            return store.execute(f"SELECT {column} FROM states WHERE text = ?", (text,)).fetchone()

        def recall(batch: np.ndarray) -> np.ndarray:
            rows = [np.frombuffer(stored(text, "states")[0], np.float16) for text in batch]  # type: ignore[index]
            padded = np.zeros((len(rows), max(map(len, rows))), np.float16)
            for target, row in zip(padded, rows, strict=True):
                target[: len(row)] = row
            return padded.reshape(len(rows), -1, encoder.width)

        missing = [text for text in dict.fromkeys(as_strings(list(texts)).numpy()) if not stored(text, "1")]
        for rows in _encode(encoder, missing) if missing else ():
            with store:
                store.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
        encoder.recall = recall
        try:
            yield
        finally:
            encoder.recall = None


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
