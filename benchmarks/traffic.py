"""Routing on HINT3's real chat traffic, of which about half has no class, and comparing runs on it.

For each seed, 200 random test rows are the checked sample, and the rest are scored. The same model before it is fitted
to that sample gives the figures without checked rows. Each result is one JSON line.
"""

import dataclasses
import itertools
import statistics
from typing import Any

import common
import numpy as np

from tcv_keras import InputError
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.renaming import renamed
from tcv_keras.data.user_files import read_examples
from tcv_keras.inference.declining import choose_threshold, score_declining
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.compare import paired_test
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.training.classifying import Labelled
from tcv_keras.training.encoder.traffic import fitted_to_traffic

_CHECKED_ROWS, _PRECISION = 200, 0.9


def trained(train: Examples, test: Examples, seed: int, options: Any) -> Any:
    dataset = Dataset("hint3", train, test=test)
    plan = common.plan_for(dataset, seed=seed, split_seed=seed)
    split = split_for(Source(), dataset, plan)
    return train_model(plan, split, load_knowledge_base(plan.knowledge.kb, options.data_dir)).model


def is_right(model: Any, test: Examples) -> np.ndarray:
    scored = Predictor(model).score(test)
    return scored.truth[np.arange(len(test)), scored.outputs.argmax(axis=1)] > 0


def without_checked_rows(model: Any, test: Examples) -> dict[str, float]:
    """As in the published figures, the threshold is the best one for the test set."""
    scored = Predictor(model).score(test)
    has_class, sure = scored.truth[:, model.labels.index(NO_CLASS)] == 0, scored.outputs.max(axis=1)
    right = scored.truth[np.arange(len(test)), scored.outputs.argmax(axis=1)] > 0
    best = max(np.where(sure >= least, right, ~has_class).mean() for least in np.arange(0.1, 0.95, 0.1))
    return {"accuracy_with_class": right[has_class].mean(), "accuracy_at_best_threshold": best}


def with_checked_rows(model: Any, test: Examples, seed: int) -> dict[str, float]:
    checked, rest = map(test.take, np.split(np.random.default_rng(seed).permutation(len(test)), [_CHECKED_ROWS]))
    model, answers = fitted_to_traffic(model, Labelled.of(checked, model.task))
    record = HeldOut.of(checked, answers["probabilities"], answers["familiarity"], is_test=True, is_learned=True)
    figures = {"accuracy_with_checked": is_right(model, rest).mean()}
    try:
        threshold = choose_threshold(model.task, dataclasses.replace(record, test_is_checked=True), None, _PRECISION)
    except InputError:
        return figures
    found = score_declining(Predictor(model).score(rest), threshold)
    return figures | {
        "precision": found["precision"],
        "routed": found["coverage"],
        "no_class": found["no_class"]["answered"],
    }


def with_shuffled_fifth(train: Examples) -> Examples:
    labels, rng = list(train.labels or ()), np.random.default_rng(0)
    rows = rng.permutation(len(labels))[: len(labels) // 5]
    for row, label in zip(rows, [labels[other] for other in rng.permutation(rows)], strict=True):
        labels[row] = label
    return dataclasses.replace(train, labels=labels)


def main() -> None:
    options = common.arguments(__doc__, sets="curekart,sofmattress", seeds=3)
    for name in options.sets.split(","):
        train, test = (
            renamed(
                read_examples(str(options.data_dir / f"hint3/{name}_{part}.csv"), Columns(), keep_blank=True),
                {},
                NO_CLASS,
            )
            for part in ("train", "test")
        )
        with_class = test.take(row for row, labels in enumerate(test.labels or ()) if labels != (NO_CLASS,))
        trials, marks = [], []
        for seed in range(options.seeds):
            model = trained(train, test, seed, options)
            trials.append(without_checked_rows(model, test) | with_checked_rows(model, test, seed))
            marks.append(is_right(model, with_class))
            common.report(name, seed=seed, **trials[-1])
        for figure in dict.fromkeys(itertools.chain(*trials)):
            values = [each[figure] for each in trials if figure in each]
            spread = statistics.stdev(values) if len(values) > 1 else None
            common.report(name, figure=figure, mean=statistics.mean(values), spread=spread, trials=len(values))
        common.report(name, seeds_compared=[paired_test(*pair)["verdict"] for pair in itertools.combinations(marks, 2)])
        spoilt = is_right(trained(with_shuffled_fifth(train), test, 0, options), with_class)
        common.report(name, shuffled_compared=[paired_test(each, spoilt)["verdict"] for each in marks])


if __name__ == "__main__":
    main()
