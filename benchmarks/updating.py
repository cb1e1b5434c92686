"""Trains on 400 Ohsumed titles with half of MeSH's leaf terms missing, and then updates the run with all of them.

`few_labels.py --sets=ohsumed` with MeSH as its `kb` gives the accuracy of training with all from the start.
"""

import csv
import random
import tempfile
from pathlib import Path

import common
from few_label_sets import SETS

import tcv_keras


def trial(data_dir: Path, seed: int, scratch: Path) -> dict[str, float]:
    whole, half = data_dir / "kb" / "mesh_diseases.csv", scratch / "half.csv"
    with whole.open(encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    leaves = sorted({term for term, _ in rows} - {parent for _, parent in rows})
    missing = set(random.Random(seed).sample(leaves, len(leaves) // 2))
    with half.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *(row for row in rows if row[0] not in missing)])
    train, test = (data_dir / file for file in SETS["ohsumed"])
    model = tcv_keras.fit(train, test_data=test, kb=half, seed=seed, split_seed=seed, out=scratch / "run")
    updated, seconds = common.timed(lambda: model.update(whole))
    return {
        "half": model.metrics["test"]["accuracy"],
        "updated": updated.evaluate(test)["accuracy"],
        "seconds": seconds,
    }


if __name__ == "__main__":
    options = common.arguments(__doc__, seeds=3)
    for number in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            common.report("updating", seed=number, **trial(options.data_dir, number, Path(folder)))
