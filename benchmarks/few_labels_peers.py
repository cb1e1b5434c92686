"""The peers of `few_labels.py`: frozen MiniLM with logistic regression, and SetFit on that encoder.

They need PyTorch, so run this in an environment of its own: pip install setfit sentence-transformers
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from few_label_sets import SETS, with_typo
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Predict = Callable[[list[str]], Sequence[str]]


def minilm(texts: list[str], labels: list[str]) -> Predict:
    encoder = SentenceTransformer(ENCODER)
    head = LogisticRegression(C=10, max_iter=1000).fit(encoder.encode(texts), labels)
    return lambda others: head.predict(encoder.encode(others))


def setfit(texts: list[str], labels: list[str]) -> Predict:
    """Five pairs of each kind a text, where its paper takes 20, which would take four times as long."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel(SentenceTransformer(ENCODER), LogisticRegression())
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(scratch, num_iterations=5, save_strategy="no", report_to="none", seed=0)
        Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
    return model.predict


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--peer", choices=["minilm", "setfit"], default="minilm")
    parser.add_argument("--sets", default=",".join(SETS))
    options = parser.parse_args()
    for name in options.sets.split(","):
        train, (texts, labels) = (read(options.data_dir / file) for file in SETS[name])
        start, cpu_start = time.perf_counter(), time.process_time()
        predict = {"minilm": minilm, "setfit": setfit}[options.peer](*train)
        figures = {"accuracy": np.mean(np.array(predict(texts)) == labels)}
        figures |= {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}
        if name == "banking77":
            figures["with_typos"] = np.mean(np.array(predict(with_typo(texts))) == labels)
        print(
            json.dumps({"name": name, "peer": options.peer} | {key: round(value, 4) for key, value in figures.items()})
        )


if __name__ == "__main__":
    main()
