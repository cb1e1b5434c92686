"""Test accuracy with a few hundred labels, over several draws of them: a recipe of ours, or a peer.

Draw N is the split of `tcv train --task=SET --split_seed=N --seed=N` with the flags in `SETS`, except that AG's
texts all come from its test file. Each result is one JSON line.

`--settings` takes further settings as JSON, such as '{"kb": "none"}'. A `--peer` is one of those in
`few_labels_peers.py`, which runs in the Python that the variable PEERS_PYTHON names.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import common
import numpy as np

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import Split
from tcv_keras.data.tasks import load_task
from tcv_keras.export.tflite import export_tflite, interpreter_runner
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.models.base import TextModel
from tcv_keras.scoring.task import classes_of
from tcv_keras.plan.planner import Plan
from tcv_keras.report.baseline import score_baseline
from tcv_keras.startup import optimize_graphs

SETS = {
    "banking77": {"per_class": 10},
    "clinc150": {"per_class": 10},
    "ohsumed": {"train_size": 400},
    "trec": {"train_size": 400},
    "ag": {"per_class": 100, "folds": 4},
    "mr": {"per_class": 200, "folds": 5},
}

optimize_graphs(False)  # The commands do the same.


def load(name: str, data_dir: Path | None) -> Dataset:
    dataset = load_task(name, data_dir)
    # Copies of AG differ in their training titles, so both parts are drawn from its test file, which is always whole.
    return Dataset(name, dataset.test) if name == "ag" else dataset


def with_typo(texts: Iterable[str]) -> list[str]:
    """Each text without one letter, drawn at random, of its longest word."""
    rng, mistyped = random.Random(0), []
    for text in texts:
        word = max(re.finditer(r"[^\W\d_]+", text), key=lambda found: len(found[0]))
        at = rng.randrange(*word.span())
        mistyped.append(text[:at] + text[at + 1 :])
    return mistyped


def tflite_outputs(model: TextModel, dev: Examples, test: Examples, folder: Path) -> tuple[np.ndarray, float]:
    """The default TFLite file's outputs for the test texts, and its size in MB."""
    size = export_tflite(model, folder / "model.tflite", dev)["size_mb"]
    return np.stack([output for _, output in interpreter_runner(folder / "model.tflite")(list(zip(test.texts)))]), size


def our_figures(split: Split, tests: dict[str, Examples], plan: Plan[Any], options: Any) -> dict[str, float]:
    start = time.process_time()
    model = train_model(plan, split, load_knowledge_base(plan.knowledge.kb, options.data_dir)).model
    figures, predictor = {"training_cpu_seconds": time.process_time() - start}, Predictor(model)
    for part, examples in tests.items():
        metrics = predictor.score(examples).metrics()
        figures |= {part: metrics["accuracy"], f"{part}_ece": metrics["ece"]}
    if plan.settings.seed < options.tflite_draws:
        with tempfile.TemporaryDirectory() as scratch:
            outputs, size = tflite_outputs(model, split.dev, split.test, Path(scratch))
        accuracy = model.task.metrics(model.task.truth(split.test), outputs)["accuracy"]
        figures |= {"tflite_accuracy": accuracy, "tflite_mb": size}
    return figures


def peer_figures(split: Split, tests: dict[str, Examples], peer: str, seed: int) -> dict[str, float]:
    """A peer learns the development rows too, as the default classifier does."""
    if peer == "tf-idf":
        labels = classes_of(split).labels
        return {
            part: score_baseline(Split(split.train, split.dev, rows), labels)["accuracy"]
            for part, rows in tests.items()
        }
    learned = split.train.joined(split.dev)
    job = {"peer": peer, "seed": seed, "texts": list(learned.texts), "labels": [label for (label,) in learned.labels]}
    job["tests"] = {part: list(rows.texts) for part, rows in tests.items()}
    command = [os.environ.get("PEERS_PYTHON", sys.executable), Path(__file__).with_name("few_labels_peers.py")]
    found = json.loads(subprocess.check_output(command, input=json.dumps(job), text=True))
    figures = {part: np.mean(np.ravel(rows.labels) == found["answers"][part]) for part, rows in tests.items()}
    return {"training_cpu_seconds": found["training_cpu_seconds"]} | figures


def main() -> None:
    options = common.arguments(
        __doc__, sets=",".join(SETS), recipe="default", peer="", draws=3, settings="{}", tflite_draws=0
    )
    for name in options.sets.split(","):
        dataset, trials = load(name, options.data_dir), []
        for draw in range(options.draws):
            settings = SETS[name] | json.loads(options.settings) | {"seed": draw, "split_seed": draw}
            plan = common.plan_for(dataset, options.recipe, **settings)
            split = split_for(Source(), dataset, plan)
            tests = {"accuracy": split.test}
            if name == "banking77":
                tests["with_typos"] = Examples(with_typo(split.test.texts), split.test.labels)
            if options.peer:
                trials.append(peer_figures(split, tests, options.peer, draw))
            else:
                trials.append(our_figures(split, tests, plan, options))
            common.report(name, draw=draw, **trials[-1])
        for part in tests:
            scores = [each[part] for each in trials]
            spread = statistics.stdev(scores) if len(scores) > 1 else None
            common.report(name, part=part, mean=statistics.mean(scores), spread=spread)


if __name__ == "__main__":
    main()
