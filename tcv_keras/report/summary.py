"""The few lines that end a training command."""

import shlex
from pathlib import Path
from typing import Any

from tcv_keras.runs.run import FAST_FILE, SAVED_MODEL, Run, saved_model_versions

_FEW_TEST_ROWS = 100
_SHOWN = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "ece": "calibration error",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "mse": "MSE",
}


def independent_test_rows(config: dict[str, Any], metrics: dict[str, Any]) -> int:
    """Near copies are right or wrong together, so they count once, unless they recur in a random sample."""
    rows = round(metrics.get("test", {}).get("examples", 0))
    return rows if config["checked"] else min(rows, metrics["data"].get("audit", {}).get("test_wordings", rows))


def summary_lines(run: Path) -> list[str]:
    finished = Run(run)
    metrics, tested = finished.metrics, "checked texts" if finished.config["checked"] else "test rows"
    lines = []
    if "test" in metrics:
        spread = metrics.get("test_std", {})
        trials = f", mean of {len(metrics['folds'])} trials" if spread else ""
        used, rows = metrics["baseline"]["train_rows"], metrics["rows"]["train"] + metrics["rows"]["dev"]
        sampled = f", trained on only {used:,.0f} of the {rows:,.0f} rows" if used < rows - 1 else ""
        for part, title in (
            ("test", f"{metrics['data']['name']}, {metrics['test']['examples']:,.0f} {tested}{trials}"),
            ("baseline", f"TF-IDF baseline{sampled}"),
        ):
            scores = [
                f"{shown} {metrics[part][name]:.4f}" + (f" ± {spread[name]:.4f}" if spread and part == "test" else "")
                for name, shown in _SHOWN.items()
                if name in metrics[part]
            ]
            lines.append(f"{title}: {', '.join(scores)}")
        if (learned := metrics.get("learned_rows", 0)) > rows:
            lines.append(
                f"After it was scored, the model learned the held-out rows too. It has now learned {learned:,} rows."
            )
        if independent_test_rows(finished.config, metrics) < _FEW_TEST_ROWS and not spread:
            more = "Check more" if finished.config["checked"] else "Add test data, or cross-validate with --folds=5"
            lines.append(f"So few {tested} give a rough figure. {more}.")
    elif "test" in metrics["rows"]:
        lines.append(
            "There were too few examples to hold any out, so there is no score. `tcv review` helps to label some."
        )
    texts = '"a text" "another text"' if "pearson" in metrics.get("test", ()) else '"a text"'
    served = run / SAVED_MODEL
    return [
        *lines,
        f"Report: {run / 'report.html'}",
        f"SavedModel: {served / str(saved_model_versions(served)[-1])}",
        *([f"TFLite file: {run / FAST_FILE}"] if "tflite" in metrics else []),
        metrics["saved_model"]["carries"],
        f"Try: python -m tcv_keras.{'predict' if lines else 'embed'} --run={shlex.quote(str(run))} {texts}",
    ]
