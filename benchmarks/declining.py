"""What a user gets from one file of labelled texts: the accuracy of the model that ships, and what it grants.

The model is trained on a file with the labels of one of the zoo's draws, and everything is measured on the test texts.
A precision is asked of the run's own held-out answers, and then of `--draws` other sets of that size. Those are drawn
from the training rows that the model never saw, as it answered them before it learned its held-out rows.
Each result is one JSON line.
"""

import statistics
from typing import Any

import common
import draws
import numpy as np

from tcv_keras import InputError
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.user_files import read_examples
from tcv_keras.inference.declining import choose_threshold
from tcv_keras.inference.engine import Scored
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import score_outcome, train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.scoring.metrics import top_answers
from tcv_keras.tables.columns import Columns

_PRECISIONS = (0.9, 0.95)
_POOL_ROWS = 2000
_NO_CLASS_FILE = "clinc150/out_of_scope_test.csv"


def record(scored: Scored) -> HeldOut:
    return HeldOut.of(scored.examples, scored.outputs, scored.familiarity, is_test=False, is_learned=True)


def outcome_of(held_out: HeldOut, precision: float, test: Scored, unfit: Scored) -> dict[str, float] | None:
    """What the threshold does to the test texts and to texts of no class, or None if it is not granted."""
    try:
        threshold = choose_threshold(test.task, held_out, None, precision)
    except InputError:
        return None
    answered, let_in = (
        (part.outputs.max(axis=1) >= threshold.probability) & (part.familiarity >= threshold.familiarity)
        for part in (test, unfit)
    )
    reached = float(top_answers(test.truth, test.outputs)[1][answered].mean())
    return {"met": reached >= precision, "precision": reached, "answered": answered.mean(), "no_class": let_in.mean()}


def trial(name: str, seed: int, options: Any) -> tuple[float, dict[tuple[str, float], list]]:
    public, rng = draws.load(name, options.data_dir), np.random.default_rng(seed)
    labelled = draws.draw(public, name, seed)[1]
    dataset = Dataset(name, labelled.train.joined(labelled.dev), grows=True)
    plan = common.plan_for(dataset, seed=seed, split_seed=seed)
    split = split_for(Source(), dataset, plan)
    outcome = train_model(plan, split, load_knowledge_base(plan.knowledge.kb, options.data_dir))
    before = Predictor(outcome.model)
    dev, tenth = score_outcome(outcome, split, before)
    own, rest = record(dev).joined(record(tenth)), public.train
    unseen = np.flatnonzero(~np.isin(list(rest.fingerprints()), list(dataset.train.fingerprints())))
    pool = record(before.score(rest.take(rng.permutation(unseen)[:_POOL_ROWS])))
    drawn = [pool.take(rng.permutation(len(pool))[: len(own)]) for _ in range(options.draws)]
    strangers = read_examples(str(options.data_dir / _NO_CLASS_FILE), Columns(), allow_unlabelled=True).texts
    shipped = Predictor(outcome.learn_rest())
    test, unfit = shipped.score(labelled.test), shipped.score(Examples(strangers, [()] * len(strangers)))
    return test.metrics()["accuracy"], {
        (source, precision): [outcome_of(each, precision, test, unfit) for each in records]
        for source, records in (("own", [own]), ("drawn", drawn))
        for precision in _PRECISIONS
    }


def main() -> None:
    options = common.arguments(__doc__, sets="banking77,clinc150", seeds=3, draws=100)
    for name in options.sets.split(","):
        accuracies, outcomes = zip(*(trial(name, seed, options) for seed in range(options.seeds)), strict=True)
        spread = statistics.stdev(accuracies) if len(accuracies) > 1 else None
        common.report(name, accuracy=statistics.mean(accuracies), spread=spread, by_seed=accuracies)
        for source, precision in outcomes[0]:
            asked = [each for own in outcomes for each in own[source, precision]]
            granted = list(filter(None, asked))
            means = {key: float(np.mean([each[key] for each in granted])) for key in (granted[0] if granted else ())}
            common.report(name, held_out=source, wanted=precision, asked=len(asked), granted=len(granted), **means)


if __name__ == "__main__":
    main()
