"""Packs strings, lists and dictionaries into integer arrays, which a graph can hold and a file can memory-map."""

from collections.abc import Iterable

import numpy as np

SCALE = 10_000  # Probabilities and similarities are stored as integers times this, so sums and ties are exact.
SIMILAR_CLUSTERS = 24  # A cluster keeps this many of its most similar clusters.
PAIR = 2**32  # Two ids make one key as first * PAIR + second.


def pack_strings(strings: Iterable[str]) -> np.ndarray:
    return np.frombuffer("\n".join(strings).encode(), np.uint8)


def unpack_strings(packed: np.ndarray) -> list[str]:
    return np.asarray(packed).tobytes().decode().split("\n")


def starts_of(owners: np.ndarray, count: int) -> np.ndarray:
    """For values sorted by owner, where each owner's list starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=count))]).astype(np.int32)


def owners_of(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def hash_layout(keys: np.ndarray, keys_a_bucket: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Lays distinct keys out in buckets of `key % buckets`. Returns their order and each bucket's start."""
    buckets = len(keys) // keys_a_bucket + 2
    # A prime spreads keys that differ only in their upper half.
    while any(buckets % divisor == 0 for divisor in range(2, int(buckets**0.5) + 1)):
        buckets += 1
    bucket = keys % buckets
    # Key 0 comes first wherever it was given, since a key that is not found gets the first place.
    return np.lexsort((keys != 0, bucket)), starts_of(bucket, buckets)


def renumbering(kept: np.ndarray) -> np.ndarray:
    """Maps old ids to new ones when only those marked in `kept` remain. The others map to 0."""
    return np.where(kept, np.cumsum(kept) - 1, 0).astype(np.int32)


def narrowed(values: np.ndarray) -> np.ndarray:
    """The same integers in 16 bits where they fit, which halves their share of an exported file."""
    return values.astype(np.int16 if values.max(initial=0) < 2**15 else np.int32)


def int8_codes(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest multiples of one step, and that step."""
    step = float(np.abs(values).max(initial=0)) / 127 or 1.0
    return np.rint(values / step).astype(np.int8), step


def on_int8_grid(values: np.ndarray) -> np.ndarray:
    """Rounds values as an int8 export would. What is trained on them then loses nothing in that export."""
    codes, step = int8_codes(values)
    return codes * np.float32(step)
