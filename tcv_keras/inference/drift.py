"""Tests whether new texts are like those that a model was measured on. None of the tests needs a label.

With thousands of texts any difference is significant, so each test also asks for one that is large enough to matter.
"""

import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from tcv_keras.inference.groups import familiarities, grouped, smoothed

SIGNIFICANCE = 0.01  # Each of the three tests raises a false alarm at most this often.
FAR = 0.25  # A group is far from the known texts if its median familiarity is at most this.
_LEAST_AUROC = 0.62  # Other shares of the same classes give up to about 0.57.
_LEAST_GROWTH = 0.1
_MOST_COMPARED = 2000
_KNOWN_A_GROUP = 9  # A group without known texts is no chance only if it should have had about this many.
_FEWEST_NEW = 5


def separability(usual: np.ndarray, new: np.ndarray, significance: float = SIGNIFICANCE) -> tuple[float, bool]:
    """How well a linear model tells the two sets of vectors apart, as an AUROC, and whether that shows a change."""
    usual, new = (each[np.random.default_rng(0).permutation(len(each))[:_MOST_COMPARED]] for each in (usual, new))
    is_new, folds = np.repeat([0, 1], [len(usual), len(new)]), StratifiedKFold(5, shuffle=True, random_state=0)
    model = LogisticRegression(class_weight="balanced")
    auroc = roc_auc_score(
        is_new, cross_val_predict(model, np.vstack([usual, new]), is_new, cv=folds, method="decision_function")
    )
    # The folds' models share their rows, which can double the variance that Mann and Whitney's test assumes.
    spread = (2 * (len(is_new) + 1) / (12 * len(usual) * len(new))) ** 0.5
    return float(auroc), bool(auroc >= _LEAST_AUROC and stats.norm.sf(auroc, 0.5, spread) < significance)


def new_groups(known: np.ndarray, new: np.ndarray) -> tuple[list[np.ndarray], bool]:
    """The rows of `new` in each group that is far from the `known` vectors and has too few of them, the largest first.

    Also says whether any of those is beyond chance, given how many groups were looked at.
    """
    groups = grouped(smoothed(np.vstack([new, known])), max(len(known) // _KNOWN_A_GROUP, 2))
    familiarity, found, least = familiarities(new, known), [], 1.0
    for group in groups:
        rows = group[group < len(new)]
        chance = stats.hypergeom.cdf(len(group) - len(rows), len(known) + len(new), len(known), len(group))
        if len(rows) >= _FEWEST_NEW and np.median(familiarity[rows]) <= FAR and chance < SIGNIFICANCE:
            found.append(rows)
            least = min(least, chance * len(groups))
    return sorted(found, key=len, reverse=True), bool(least < SIGNIFICANCE)


def grown_classes(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, bool]:
    """Given two counts of each class, those that grew, the most first, and whether any shows a change."""
    chances = stats.hypergeom.sf(now - 1, before.sum() + now.sum(), before + now, now.sum())
    growth = now / max(now.sum(), 1) - before / max(before.sum(), 1)
    grown = np.flatnonzero((chances < 5 * SIGNIFICANCE) & (growth > _LEAST_GROWTH / 10))
    has_changed = ((chances * len(now) < SIGNIFICANCE) & (growth >= _LEAST_GROWTH)).any()
    return grown[np.argsort(-growth[grown], kind="stable")], bool(has_changed)
