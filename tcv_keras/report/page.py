"""Writes report.html, one offline page about a run, by filling a template with the run's metrics and charts."""

import math
import shlex
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.plan.options import FAMILIES
from tcv_keras.report import charts
from tcv_keras.report.highlighting import highlight, is_listed
from tcv_keras.report.rendering import write_page
from tcv_keras.report.summary import independent_test_rows
from tcv_keras.runs.run import ANSWERS

_TITLES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "ece": "Calibration error",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "mse": "Mean squared error",
    "loss": "Loss",
}
_LOWER_IS_BETTER = ("ece", "mse")
_MOST_MATRIX_CLASSES = 100
_MOST_WEAK_CLASSES = 5
_TRAFFIC_GAP = 0.05  # The checked texts' interval must end this far below the development accuracy.
_FEWEST_ERRORS = 3  # Fewer errors than this may well be chance, so no advice rests on them.


def write_report(
    path: Path,
    config: dict[str, Any],
    metrics: dict[str, Any],
    history: list[dict[str, float]],
    details: dict[str, Any] | None,
    run: str,
) -> None:
    """Writes the page. `metrics` are means over the trials. `history` and `details` are the first trial's, if any.

    `run` is the folder's path, for the commands that the page offers.
    """
    details, per_class = details or {}, metrics.get("test", {}).get("per_class", {})
    tested = independent_test_rows(config, metrics)
    interval = _interval(metrics["test"], tested) if "test" in metrics else None
    usual = metrics.get("dev", {}).get("accuracy", 0)
    traffic_differs = bool(config["checked"] and interval and interval[1] < usual - _TRAFFIC_GAP)
    has_matrix = "confusion" in details and not details["multi_label"]
    write_page(
        path,
        "report.html.jinja",
        config=config,
        metrics=metrics,
        details=details,
        scores=[_score(metrics, name) for name in _TITLES if name in metrics.get("test", ())],
        interval=None if "folds" in metrics else interval,
        traffic_differs=traffic_differs,
        tested=tested,
        classes=sorted(per_class.items(), key=lambda each: (not each[1]["support"], each[1]["f1"])),
        weakest=_weakest(metrics["test"]) if per_class else [],
        mix_ups=[each for each in details.get("mix_ups", ()) if each["count"] >= _FEWEST_ERRORS],
        run=shlex.quote(run),
        sheet=ANSWERS,
        family=FAMILIES[config["family"]].title,
        stops_early=any("dev_loss" not in epoch for epoch in history),
        class_counts=metrics["data"].get("audit", {}).get("class_counts", {}),
        suspects=details.get("suspects", ()),
        curves=_curves(history),
        matrix=_matrix(np.array(details["confusion"]), details["labels"]) if has_matrix else None,
        charts=charts,
        highlight=highlight,
        is_listed=is_listed,
    )


def _score(metrics: dict[str, Any], name: str) -> dict[str, Any]:
    """One row of the table: `test`, `dev` and `baseline` as far as they have it, each a mean and its spread."""
    trials = metrics.get("folds")
    row: dict[str, Any] = {"title": _TITLES[name], "lower_is_better": name in _LOWER_IS_BETTER}
    for part in ("test", "dev", "baseline"):
        if name in metrics.get(part, ()):
            spread = statistics.stdev(trial[part][name] for trial in trials) if trials else None
            row[part] = {"mean": metrics[part][name], "spread": spread}
    return row


def _interval(test: dict[str, Any], count: int) -> tuple[float, float] | None:
    """A 95% interval for the headline: Wilson's for an accuracy, and Fisher's for a correlation."""
    if "accuracy" in test:
        accuracy, spread = test["accuracy"], 1.96**2 / count
        centre, margin = accuracy + spread / 2, math.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4))
        return max(centre - margin, 0) / (1 + spread), (centre + margin) / (1 + spread)
    if count <= 3 or abs(test["pearson"]) >= 1:
        return None
    centre, margin = math.atanh(test["pearson"]), 1.96 / math.sqrt(count - 3)
    return math.tanh(centre - margin), math.tanh(centre + margin)


def _weakest(test: dict[str, Any]) -> list[tuple[str, dict[str, float]]]:
    missed = {label: round(own["support"] * (1 - own["recall"])) for label, own in test["per_class"].items()}
    weak = [(label, own) for label, own in test["per_class"].items() if missed[label] >= _FEWEST_ERRORS]
    return sorted(weak, key=lambda each: each[1]["f1"])[:_MOST_WEAK_CLASSES]


def _curves(history: list[dict[str, float]]) -> dict[str, str]:
    names = dict.fromkeys(key.partition("_")[2] for epoch in history for key in epoch)
    titles = {name: _TITLES.get(name, name) for name in names}
    return {title: charts.learning_curve(history, name, title) for name, title in titles.items()}


def _matrix(counts: np.ndarray, labels: list[str]) -> list[dict[str, Any]]:
    """The rows of the largest classes."""
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_MATRIX_CLASSES])
    return [{"label": labels[at], "total": totals[at], "counts": counts[at, shown].tolist()} for at in shown]
