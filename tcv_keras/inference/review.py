"""Has a classifier pick the rows of a file that a person should label or check.

`write_review` writes the sheet. Texts to label are picked by `doubts`, `doubtful` and `varied`, and labels to check
by `suspicions` and `with_peers`.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.examples import fingerprint
from tcv_keras.errors import InputError, option
from tcv_keras.inference.engine import Engine
from tcv_keras.scoring.task import UNKNOWN_TEXT, Classes
from tcv_keras.tables.labels import label_key
from tcv_keras.text.near_copies import copy_groups

_CANDIDATES = 5  # Each text to label is chosen among this many doubtful ones.
_LIKENESS_WEIGHT = 40  # A cosine of 1 with a class's other texts adds this much to that class's log-odds.
_BLOCK_ROWS, _COMPARED_CHARACTERS = 10_000, 1000  # These limits bound the memory that comparing texts takes.
_FEWEST_PEERS = 2


def write_review(
    engine: Engine, task: Classes, seen: np.ndarray, file: ReviewedFile, out: Path, count: int
) -> dict[str, Any]:
    """Writes up to `count` labels to check and as many texts to label. `seen` has the learned fingerprints."""
    rows = [at for at, text in enumerate(file.texts) if text.strip()]
    labelled = np.array([at for at in rows if file.labels[at] is not None], int)
    # A text that comes several times needs only one label.
    first_rows = {fingerprint((file.texts[at],)): at for at in reversed(rows) if file.labels[at] is None}
    for known in (*seen.tolist(), *(fingerprint((file.texts[at],)) for at in labelled)):
        first_rows.pop(known, None)
    unlabelled = np.array(sorted(first_rows.values()), int)
    if not len(labelled) and not len(unlabelled):
        raise InputError(
            f"The file has no text that the model has not learned already. Give {option('data')} new texts."
        )

    checked, new = (
        engine.assess([file.texts[at] for at in part], progress="Reading") for part in (labelled, unlabelled)
    )
    keys = np.array(list(map(label_key, task.labels)))
    truth = np.array([np.isin(keys, list(map(label_key, file.labels[at] or ()))) for at in labelled])
    truth, opinions = truth.reshape(-1, len(keys)), checked["probabilities"]
    disputed = int((suspicions(truth, opinions, task.multi_label) > 0).sum())
    if not task.multi_label:
        opinions = with_peers([file.texts[at] for at in labelled], truth, opinions)
    suspicion = suspicions(truth, opinions, task.multi_label)
    to_check = np.argsort(-suspicion, kind="stable")[:count]

    # The model is most in doubt about "???" and the like, whose labels would teach it nothing.
    doubt = doubts(new["probabilities"], task.multi_label) * (new["familiarity"] > UNKNOWN_TEXT)
    doubt *= copy_groups(file.texts[at] for at in unlabelled) == np.arange(len(unlabelled))  # Near copies come last.
    pool = doubtful(doubt, count)
    vectors = engine.vectors([file.texts[at] for at in unlabelled[pool]])
    to_label = pool[varied(vectors, doubt[pool], count)]

    suggestions = {}
    for part, outputs, chosen in ((labelled, opinions, to_check), (unlabelled, new["probabilities"], to_label)):
        for at, probabilities in zip(part[chosen], outputs[chosen], strict=True):
            suggestions[at] = _suggestion(task.labels, probabilities)
    file.write(out, suggestions, task.labels)
    return {
        "path": str(out),
        "rows_read": len(file.texts),
        "labels_to_check": len(to_check),
        "labels_disputed": disputed,
        "texts_to_label": len(to_label),
    }


def write_sample(engine: Engine, task: Classes, file: ReviewedFile, out: Path, count: int) -> dict[str, Any]:
    """Writes `count` rows that are drawn at random. Repeated texts stay in, because real traffic has them."""
    rows = [at for at, text in enumerate(file.texts) if text.strip()]
    if not rows:
        raise InputError(f"The file has no texts. Give {option('data')} a file of real traffic.")
    drawn = np.sort(np.random.default_rng(0).permutation(rows)[:count])
    outputs = engine.outputs([file.texts[at] for at in drawn], progress="Reading")
    file.write(out, {at: _suggestion(task.labels, own) for at, own in zip(drawn, outputs, strict=True)}, task.labels)
    return {"path": str(out), "rows_read": len(file.texts), "texts_to_label": len(drawn)}


def _suggestion(labels: Sequence[str], probabilities: np.ndarray) -> tuple[str, float, str]:
    best, second = np.argsort(-probabilities, kind="stable")[:2]
    return labels[best], round(float(probabilities[best]), 4), labels[second]


def doubts(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """For each text, 1 where the model is torn between two answers, and 0 where it is sure."""
    if multi_label:
        return 1 - np.abs(2 * probabilities - 1).min(axis=1)
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return 1 - (first - second)


def doubtful(doubt: np.ndarray, count: int) -> np.ndarray:
    """The rows among which `varied` should choose `count`."""
    return np.argsort(-doubt, kind="stable")[: _CANDIDATES * count]


def varied(vectors: np.ndarray, doubt: np.ndarray, count: int) -> np.ndarray:
    """The most typical row of each of `count` clusters (Zhdanov 2019), the most doubtful first."""
    chosen: Sequence[int] = range(len(doubt))
    if len(doubt) > count:
        vectors = normalize(vectors)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            clusters = KMeans(count, n_init=1, random_state=0).fit(vectors, sample_weight=doubt + 1e-6)
        distances = np.linalg.norm(vectors - clusters.cluster_centers_[clusters.labels_], axis=1)
        order = np.argsort(distances, kind="stable")
        typical = order[np.unique(clusters.labels_[order], return_index=True)[1]]
        # Texts that the model cannot tell apart leave some clusters empty.
        chosen = list(dict.fromkeys([*typical, *np.argsort(-doubt, kind="stable")]))[:count]
    return np.array(sorted(chosen, key=lambda row: -doubt[row]), int)


def suspicions(truth: np.ndarray, probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """The log-odds of the best other answer against each row's own labels. Above 0, the model disagrees."""
    logs = np.log(probabilities.astype(float).clip(1e-12))
    if multi_label:
        odds = logs - np.log((1 - probabilities.astype(float)).clip(1e-12))
        return np.where(truth > 0, -odds, odds).max(axis=1)
    others, own = (np.where((truth > 0) == is_own, logs, np.log(1e-12)).max(axis=1) for is_own in (False, True))
    return others - own


def with_peers(texts: Sequence[str], truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Moves the probabilities towards the classes whose other rows each text resembles. A text must have one label.

    A model has partly learned the wrong labels of its own training file. This second opinion never sees a row's own,
    so near copies with one label count as one row.
    """
    keys = copy_groups(texts) * truth.shape[1] + truth.argmax(axis=1)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    likeness, blocks = np.zeros((len(firsts), truth.shape[1])), -(-len(firsts) // _BLOCK_ROWS)
    for rows in (slice(start, None, blocks) for start in range(blocks)):
        likeness[rows] = _likeness([texts[row] for row in firsts[rows]], truth[firsts[rows]].astype(float))
    logits = np.log(probabilities.astype(float).clip(1e-12))
    return special.softmax(logits + _LIKENESS_WEIGHT * likeness[copies], axis=1)


def _likeness(texts: Sequence[str], truth: np.ndarray) -> np.ndarray:
    """Gives each text's cosine with the sum of each class's other texts, less its cosine with its own class's.

    The result is 0 where either class has too few other texts.
    """
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    bags = runs.fit_transform(text.strip()[:_COMPARED_CHARACTERS] for text in texts)
    sums = bags.T @ sparse.csr_matrix(truth)
    products = (bags @ sums).toarray()
    squares = np.asarray(sums.power(2).sum(axis=0)) - truth * (2 * products - 1)
    cosines = (products - truth) / np.sqrt(squares.clip(1e-9))
    has_peers = truth.sum(axis=0) - truth >= _FEWEST_PEERS
    own, own_has_peers = ((values * truth).sum(axis=1, keepdims=True) for values in (cosines, has_peers))
    return (cosines - own) * has_peers * (own_has_peers > 0)
