"""The recipe `small`, taught by `accurate` on 3,000 unlabelled texts, as a TFLite file and beside two fast peers.

The labels are the draws of `draws.py`, and the unlabelled texts come from the other training rows. A teacher must
not learn its student's development rows. Each is kept in `--teachers`, and is trained only if it is not there.
The peers learn the same labels, and then also the teacher's. Every speed is for one text a call, on one thread.
model2vec runs in the Python that the variable MODEL2VEC_PYTHON names, and is left out without one.
"""

import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import common
import draws
import fasttext_peer
import keras
import numpy as np
import polars as pl

import tcv_keras
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import Split
from tcv_keras.data.tasks import load_task
from tcv_keras.export.run_files import shipped_engine
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.models.base import TextModel
from tcv_keras.plan.planner import Plan
from tcv_keras.runs.run import Run
from tcv_keras.training import ccrcnn
from tcv_keras.training.distilling import teach
from tcv_keras.training.progress import TrainingProgress

_UNLABELLED = 3000


def draw(dataset: Dataset, name: str, seed: int) -> tuple[Plan[Any], Split]:
    plan, split = draws.draw(dataset, name, seed, "small", unlabelled_rows=_UNLABELLED, teacher="given")
    taken = {*split.train.texts, *split.dev.texts, *split.test.texts}
    pool = [text for text in dataset.train.texts if text not in taken]
    chosen = np.random.default_rng(seed).permutation(len(pool))[:_UNLABELLED]
    return plan, dataclasses.replace(split, unlabelled=[(pool[row],) for row in chosen])


def teacher_of(split: Split, folder: Path, seed: int, data_dir: Path | None) -> TextModel:
    if not (folder / "metrics.json").exists():
        train, dev = (
            pl.DataFrame({"text": list(rows.texts), "label": np.ravel(rows.labels)})
            for rows in (split.train, split.dev)
        )
        tcv_keras.fit(train, test_data=dev, recipe="accurate", seed=seed, data_dir=data_dir, out=folder)
    return Run(folder).load_model()


def milliseconds_a_text(answer: Callable[[str], object], texts: Sequence[str]) -> float:
    answer(texts[0])
    return 1000 * common.timed(lambda: list(map(answer, texts)))[1] / len(texts)


def student_figures(plan: Plan[Any], split: Split, teacher: TextModel, data_dir: Path | None) -> tuple[dict, Examples]:
    """Also returns the unlabelled texts with the teacher's labels."""
    knowledge, start = load_knowledge_base(plan.knowledge.kb, data_dir), time.process_time()
    taught = teach(teacher, split, knowledge, plan.settings.augmentations, plan.splitting.split_seed)
    answered = time.process_time()
    keras.utils.set_random_seed(plan.settings.seed)
    model = ccrcnn.train(plan, split, knowledge, TrainingProgress(), taught).model
    figures = {"teacher_cpu_seconds": answered - start, "training_cpu_seconds": time.process_time() - answered}
    engine = shipped_engine(model, split.dev)
    figures |= {"size_mb": len(engine.content) / 1e6, "ms": milliseconds_a_text(engine.file.run, split.test.texts)}
    scores = engine.score(split.test).metrics()
    labels = [(model.task.labels[best],) for best in taught.answers[-_UNLABELLED:].argmax(axis=1)]
    return figures | {name: scores[name] for name in ("accuracy", "ece")}, Examples(taught.unlabelled, labels)


def fasttext_figures(split: Split, more: Examples) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, train = Path(scratch), split.train.joined(more)
        model = fasttext_peer.trained(folder, [train, split.dev], fasttext_peer.best_settings(folder, train, split.dev))
        lines = Path(test := fasttext_peer.write(folder / "test", split.test)).read_text("utf-8").splitlines()
        # The library's own `predict` fails for a single string with NumPy 2.
        return {"accuracy": model.test(test)[1], "ms": milliseconds_a_text(lambda line: model.predict([line]), lines)}


def model2vec_figures(split: Split, more: Examples) -> dict[str, float]:
    parts = split.train.joined(split.dev).joined(more), split.test
    job = json.dumps([(list(part.texts), np.ravel(part.labels).tolist()) for part in parts])
    command = [os.environ["MODEL2VEC_PYTHON"], Path(__file__).with_name("model2vec_classifier.py")]
    return json.loads(subprocess.check_output(command, input=job, text=True).splitlines()[-1])


def main() -> None:
    options = common.arguments(__doc__, set="banking77", seeds=3, teachers="runs")
    dataset, trials = load_task(options.set, options.data_dir), dict[str, list[dict[str, float]]]()
    peers = {"fasttext": fasttext_figures} | (
        {"model2vec": model2vec_figures} if "MODEL2VEC_PYTHON" in os.environ else {}
    )
    for seed in range(options.seeds):
        plan, split = draw(dataset, options.set, seed)
        teacher = teacher_of(split, Path(options.teachers) / f"teacher-{options.set}-{seed}", seed, options.data_dir)
        figures, labelled = student_figures(plan, split, teacher, options.data_dir)
        found = {
            "small, taught": figures,
            "teacher": {"accuracy": Predictor(teacher).score(split.test).metrics()["accuracy"]},
        }
        for peer, measure in peers.items():
            found |= {peer: measure(split, labelled.take([])), f"{peer}, taught": measure(split, labelled)}
        for name, own in found.items():
            trials.setdefault(name, []).append(own)
            common.report(name, seed=seed, **own)
    for name, own in trials.items():
        spread = statistics.stdev(each["accuracy"] for each in own) if own[1:] else None
        common.report(name, spread=spread, **{key: statistics.mean(each[key] for each in own) for key in own[0]})


if __name__ == "__main__":
    main()
