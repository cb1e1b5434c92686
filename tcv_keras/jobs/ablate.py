"""Trains the variants of a recipe over sizes and seeds, and compares them."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from tcv_keras.data.examples import Dataset
from tcv_keras.errors import InputError
from tcv_keras.files.cache import value_digest
from tcv_keras.files.writing import staged, write_json
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.train import input_checksums
from tcv_keras.jobs.trial import score_outcome, train_model
from tcv_keras.knowledge.sources import check_compiled_concepts
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.plan.planner import Plan

_LOG = logging.getLogger(__name__)

Row = dict[str, Any]


def ablate(source: Source, dataset: Dataset, sweep: str, plans: Mapping[tuple[int, str], Plan[Any]], out: Path) -> str:
    """Trains the `plans`, one for each training size and value, and returns the results as a Markdown table."""
    if dataset.train.kind == "unlabelled":
        raise InputError(f"{dataset.name} has no labels, so there is no score to compare. Give labelled texts.")
    if dataset.dev is not None and not dataset.dev:
        raise InputError(f"{dataset.name} has too few examples to hold any out. Add some.")
    metric = dataset.train.main_metric
    folders = {key: source.knowledge_folder(plan.knowledge) for key, plan in plans.items()}
    if sweep == "typical_concepts":
        for key, folder in folders.items():
            check_compiled_concepts(folder, plans[key].knowledge.typical_concepts)
    rows = []
    for (size, value), plan in plans.items():
        trials = []
        for repeat in range(plan.splitting.seeds):
            # A seed also draws the training texts, the same for every value, so that the trials pair up.
            seed = plan.settings.seed + repeat
            own = plan.changed(seeds=1, seed=seed, split_seed=plan.splitting.split_seed + repeat)
            trials.append(_trial(source, dataset, own, folders[size, value], out / "trials"))
            _LOG.info("%s texts, %s %s, seed %d: %.4f", size or "All", sweep, value, seed, trials[-1]["test"])
        scores = {part: [trial[part] for trial in trials] for part in ("dev", "test")}
        rows.append({"texts": trials[0]["texts"], "value": value, **scores})
    for row in rows:
        row["against"] = compare(row, [other for other in rows if other["texts"] == row["texts"]])
    write_json(out / "results.json", {"data": dataset.name, "sweep": sweep, "metric": metric, "rows": rows})
    with staged(out / "plot.png") as draft:
        _plot(rows, sweep, f"{dataset.name}: test {metric}").savefig(draft)
    return _table(rows, sweep, metric)


def _trial(source: Source, dataset: Dataset, plan: Plan[Any], knowledge: Path, folder: Path) -> Row:
    identity = [dataset.name, dataset.columns, input_checksums(dataset, plan, knowledge), plan.values]
    file, metric = folder / f"{value_digest(identity)[:20]}.json", dataset.train.main_metric
    if file.exists():
        _LOG.info("Reusing %s.", file)
    else:
        split = split_for(source, dataset, plan)
        outcome = train_model(plan, split, KnowledgeBase.open(knowledge))
        dev, test = score_outcome(outcome, split, Predictor(outcome.model))
        texts = len(split.train) + (len(split.dev) if split.dev_is_cut else 0)
        write_json(file, {"texts": texts, "dev": dev.metrics()[metric], "test": test.metrics()[metric]})
    return json.loads(file.read_bytes())


def compare(row: Row, peers: list[Row]) -> dict[str, dict[str, float | None]]:
    """The gain over the first value and over this one's shuffled control, with a paired t-test's two-sided p."""
    found = {}
    for other in peers:
        if other is not row and (other is peers[0] or other["value"] == f"shuffled:{row['value']}"):
            gains = np.subtract(row["test"], other["test"])
            p = float(stats.ttest_1samp(gains, 0).pvalue) if np.ptp(gains) > 1e-12 else None
            found[other["value"]] = {"gain": float(gains.mean()), "p": p}
    return found


def _spread(scores: list[float]) -> float:
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0


def _table(rows: list[Row], sweep: str, metric: str) -> str:
    lines = [f"| Texts | {sweep} | Dev {metric} | Test {metric} | Test gain |", "| --- " * 5 + "|"]
    for row in rows:
        gains = [
            f"{found['gain']:+.4f} over {value}" + ("" if found["p"] is None else f" (p = {found['p']:.2g})")
            for value, found in row["against"].items()
        ]
        test = f"{np.mean(row['test']):.4f}" + (f" ± {_spread(row['test']):.4f}" if len(row["test"]) > 1 else "")
        lines.append(f"| {row['texts']:,} | {row['value']} | {np.mean(row['dev']):.4f} | {test} | {'; '.join(gains)} |")
    return "\n".join(lines)


def _plot(rows: list[Row], sweep: str, title: str) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=sweep, ylabel="Mean over seeds ± standard deviation")
    axes.set_title(title, parse_math=False)
    for texts in dict.fromkeys(row["texts"] for row in rows):
        own = [row for row in rows if row["texts"] == texts]
        means, spreads = np.transpose([(np.mean(row["test"]), _spread(row["test"])) for row in own])
        is_numeric = all(row["value"].replace(".", "", 1).isdigit() for row in own)
        axes.errorbar(
            range(len(own)), means, spreads, fmt="o-" if is_numeric else "o", capsize=3, label=f"{texts:,} texts"
        )
        axes.set_xticks(range(len(own)), [row["value"] for row in own], parse_math=False)
    axes.legend()
    return figure
