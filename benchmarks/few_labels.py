"""Test accuracy with a few hundred labels, over several draws of them: a recipe of ours, or a peer.

`draws.py` says how the labels are drawn. Our models are scored as their TFLite files. Each result is one JSON line.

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
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import common
import numpy as np
from draws import SETS, draw, load

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.export.run_files import shipped_engine
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.plan.planner import Plan
from tcv_keras.report.baseline import score_baseline
from tcv_keras.scoring.task import classes_of
from tcv_keras.startup import optimize_graphs

optimize_graphs(False)  # The commands do the same.


def with_typo(texts: Iterable[str]) -> list[str]:
    """Each text without one letter, drawn at random, of its longest word."""
    rng, mistyped = random.Random(0), []
    for text in texts:
        word = max(re.finditer(r"[^\W\d_]+", text), key=lambda found: len(found[0]))
        at = rng.randrange(*word.span())
        mistyped.append(text[:at] + text[at + 1 :])
    return mistyped


def our_figures(split: Split, tests: dict[str, Examples], plan: Plan[Any], options: Any) -> dict[str, float]:
    start = time.process_time()
    model = train_model(plan, split, load_knowledge_base(plan.knowledge.kb, options.data_dir)).model
    figures, engine = {"training_cpu_seconds": time.process_time() - start}, shipped_engine(model, split.dev)
    for part, examples in tests.items():
        metrics = engine.score(examples).metrics()
        figures |= {part: metrics["accuracy"], f"{part}_ece": metrics["ece"]}
    return figures | {"tflite_mb": len(engine.content) / 1e6}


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
    options = common.arguments(__doc__, sets=",".join(SETS), recipe="default", peer="", draws=3, settings="{}")
    for name in options.sets.split(","):
        dataset, trials = load(name, options.data_dir), []
        for number in range(options.draws):
            plan, split = draw(dataset, name, number, options.recipe, **json.loads(options.settings))
            tests = {"accuracy": split.test}
            if name == "banking77":
                tests["with_typos"] = Examples(with_typo(split.test.texts), split.test.labels)
            if options.peer:
                trials.append(peer_figures(split, tests, options.peer, number))
            else:
                trials.append(our_figures(split, tests, plan, options))
            common.report(name, draw=number, **trials[-1])
        for part in tests:
            scores = [each[part] for each in trials]
            spread = statistics.stdev(scores) if len(scores) > 1 else None
            common.report(name, part=part, mean=statistics.mean(scores), spread=spread)


if __name__ == "__main__":
    main()
