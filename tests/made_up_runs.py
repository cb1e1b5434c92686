"""The figures of runs that were never trained, for the tests of the report."""

import numpy as np

from tcv_keras.scoring import metrics

CONFIG = {
    "dataset": "tickets.csv",
    "family": "encoder",
    "recipe": "default",
    "checked": False,
    "settings": {"model": "encoder", "kb": "wordnet", "ngrams": True, "filter_widths": (1, 2, 3)},
    "versions": {"keras": "3.16.0"},
}
DATA = {
    "data": {"notes": ["4 training rows."], "audit": {"class_counts": {"cat": 3}}, "coverage": {"text_share": 0}},
    "rows": {"train": 4, "dev": 2, "test": 4},
    "training_seconds": 3.2,
}


def classified(labels=("cat", "dog"), truth=(0, 0, 1, 1), predicted=(0, 1, 1, 1), texts=(), multi_label=False):
    """The metrics and details of a model, beside a baseline that always says the first label."""
    rows = np.eye(len(labels))
    true, outputs = rows[list(truth)], 0.9 * rows[list(predicted)]
    test = metrics.class_metrics(true, outputs, labels, multi_label)
    baseline = metrics.class_metrics(true, rows[[0] * len(truth)], labels, multi_label) | {"train_rows": 6}
    del baseline["ece"]
    return DATA | {"test": test, "dev": test, "baseline": baseline}, {
        "labels": list(labels),
        "multi_label": multi_label,
        "confusion": metrics.confusion(true, outputs, multi_label).tolist(),
        "reliability": metrics.reliability(true, outputs, multi_label),
        "mistakes": [
            {
                "truth": labels[:1],
                "predicted": labels[1:2],
                "probability": 0.9,
                "texts": [text],
                "place": "a.csv, line 2",
            }
            for text in texts
        ],
    }
