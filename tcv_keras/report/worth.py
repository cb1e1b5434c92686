"""What each source of knowledge was worth: the test accuracy beside that of a run without it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from tcv_keras.inference.engine import Scored
from tcv_keras.scoring.metrics import decide, difference_interval


def worth_of_sources(scored: Scored, changes: Mapping[int, np.ndarray], multi_label: bool) -> dict[str, Any]:
    """By each source's number, the accuracy `without` it, and its `gain` with a 95% interval from `low` to `high`.

    `changes` says how the logits [texts, classes] would differ without each source.
    """
    outputs = scored.outputs.astype(float).clip(1e-38, 1 - 1e-8)
    logits = special.logit(outputs) if multi_label else np.log(outputs)

    def is_right(own: np.ndarray) -> np.ndarray:
        return (decide(special.expit(own) if multi_label else own, multi_label) == scored.truth).all(axis=1)

    worth, groups = {}, scored.examples.copy_groups()
    for number, change in changes.items():
        with_it, without = is_right(logits), is_right(logits + change)
        low, high = difference_interval(with_it, without, groups)
        gain = float(with_it.mean() - without.mean())
        worth[str(number)] = {"without": float(without.mean()), "gain": gain, "low": low, "high": high}
    return worth


def with_source_names(worth: Mapping[str, Any], names: list[str], lists: list[int]) -> dict[str, Any]:
    """Keys the figures by the `names` of the sources. Number 0 is all those that are not among the user's `lists`."""
    public = ",".join(name for number, name in enumerate(names, 1) if number not in lists)
    return {names[int(number) - 1] if int(number) else public: figures for number, figures in worth.items()}
