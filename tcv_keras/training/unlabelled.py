"""What texts without labels can teach: where each class really lies among the encoder's vectors."""

import logging
import random

import numpy as np
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.examples import fingerprint
from tcv_keras.data.splits import Split
from tcv_keras.data.user_files import Columns, stream_texts
from tcv_keras.runs import run as run_folder

_LOG = logging.getLogger(__name__)
_MOST_TEXTS = 20_000  # More would move a few hundred class vectors no further.
_ROUNDS = 12


def unlabelled_rows(source: str, split: Split) -> list[tuple[str, ...]]:
    """A file that happens to hold the test texts must not put them into training."""
    held_out = set(run_folder.fingerprints(split.dev, split.test).tolist())
    rows = list(stream_texts(source, Columns(trained=split.columns), split.train.kind == "pairs", joins_sheets=True))
    kept = [row for row in rows if fingerprint(row) not in held_out]
    if len(kept) < len(rows):
        _LOG.info("%s: left out %d development and test texts.", source, len(rows) - len(kept))
    return kept


def unlabelled_texts(source: str, split: Split) -> list[str]:
    """The distinct texts, or a sample of them. None without a `source`."""
    texts = list(dict.fromkeys(text for (text,) in unlabelled_rows(source, split) if text.strip())) if source else []
    if len(texts) <= _MOST_TEXTS:
        return texts
    _LOG.info("%s: a sample of %s of its %s texts is enough.", source, f"{_MOST_TEXTS:,}", f"{len(texts):,}")
    return random.Random(0).sample(texts, _MOST_TEXTS)


def refined(classes: np.ndarray, vectors: np.ndarray, scale: float, evidence: np.ndarray | float = 0.0) -> np.ndarray:
    """Soft k-means over the texts' `vectors`, with each of the `classes` tied to where it started.

    `evidence` [texts, classes] is added to the logits. A class that draws next to no text stays where it is.
    """
    moved = start = normalize(classes)
    for _ in range(_ROUNDS):
        shares = special.softmax(scale * vectors @ moved.T + evidence, axis=1)
        drawn = shares.sum(axis=0)[:, None]
        moved = normalize(start + drawn / (drawn + 1) * normalize(shares.T @ vectors))
    return moved
