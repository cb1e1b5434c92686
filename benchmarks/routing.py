"""The daily work of routing: class names alone, what `tcv review` picks, and other languages.

Each result is one JSON line. `--parts` chooses among names, labelling, flipped and languages.
"""

import argparse
import csv
import dataclasses
import statistics
import tempfile
from pathlib import Path
from typing import Any

import common
import draws
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.examples import Examples
from tcv_keras.data.user_files import read_examples
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.review import write_review
from tcv_keras.jobs.source import Source, prepare
from tcv_keras.jobs.train import train_in_memory
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.models.reading import Reading
from tcv_keras.plan.defaults import MULTILINGUAL_ENCODER
from tcv_keras.plan.options import Options
from tcv_keras.plan.planner import make_plan
from tcv_keras.plan.settings import Encoding
from tcv_keras.tables.columns import Columns
from tcv_keras.training import building

_ADDED_ROWS, _FLIPPED_SHARE = 400, 0.05


def read(options: argparse.Namespace, file: str) -> Examples:
    return read_examples(str(options.data_dir / file), Columns())


def labels_of(examples: Examples) -> list[str]:
    return [label for (label,) in examples.labels or ()]


def train(options: argparse.Namespace, source: Source, seed: int, **settings: Any) -> Any:
    """As `tcv train` would with separate test data, but with no folder."""
    source = dataclasses.replace(source, data_dir=options.data_dir)
    given = Options.of(**settings, seed=seed, split_seed=seed)
    dataset, facts = prepare(source, given)
    untested = dataclasses.replace(dataset, test=dataset.test or Examples([], []))
    return Predictor(train_in_memory(source, untested, make_plan(given, facts)))


def train_on(options: argparse.Namespace, examples: Examples, seed: int, **settings: Any) -> Any:
    return train(options, Source(examples.texts, labels_of(examples)), seed, **settings)


def accuracy(model: Any, test: Examples) -> float:
    return model.score(test).metrics()["accuracy"]


def reviewed_rows(model: Any, learned: Examples, columns: dict[str, Any], count: int) -> list[int]:
    """The rows of a file with these columns that `tcv review` puts on its sheet."""
    with tempfile.TemporaryDirectory() as scratch:
        given, sheet = Path(scratch, "given.csv"), Path(scratch, "sheet.csv")
        with given.open("w", encoding="utf-8", newline="") as stream:
            numbered = columns | {"id": range(len(columns["text"]))}
            csv.writer(stream).writerows([numbered, *zip(*numbered.values(), strict=True)])
        write_review(
            model,
            model.task,
            learned.fingerprint_array(),
            ReviewedFile.read(str(given), Columns(text="text")),
            sheet,
            count,
        )
        with sheet.open(encoding="utf-8-sig", newline="") as stream:
            return [int(row["id"]) for row in csv.DictReader(stream)]


def summarise(name: str, trials: list[dict[str, float]]) -> None:
    for key in trials[0]:
        values = [trial[key] for trial in trials]
        spread = statistics.stdev(values) if values[1:] else None
        common.report(name, part=key, mean=statistics.mean(values), spread=spread, trials=len(values))


def names(options: argparse.Namespace) -> None:
    """Nothing here is random, so one trial stands for every seed."""
    for name, kb in (("banking77", None), ("clinc150", None), ("ohsumed", None), ("ohsumed", "kb/mesh_diseases.csv")):
        test_file = options.data_dir / f"{name}/test.csv"
        source = Source(test_data=test_file, classes=sorted(set(labels_of(read(options, f"{name}/train.csv")))))
        settings = {"kb": str(options.data_dir / kb)} if kb else {}
        for more in ({}, {"unlabelled": str(options.data_dir / name / "train.csv")}):
            metrics = train(options, source, 0, **settings, **more).score(read(options, f"{name}/test.csv")).metrics()
            common.report(name, kb=kb, unlabelled=bool(more), accuracy=metrics["accuracy"], ece=metrics["ece"])


def labelling(options: argparse.Namespace) -> None:
    """From five examples a class, more that the review chooses against more at random."""
    pool, test, trials = read(options, "banking77/train.csv"), read(options, "banking77/test.csv"), []
    labels = np.array(labels_of(pool))
    for seed in range(options.seeds):
        order = np.random.default_rng(seed).permutation(len(pool))
        first = np.concatenate([order[labels[order] == label][:5] for label in np.unique(labels)])
        start, rest = pool.take(first), pool.take(order[~np.isin(order, first)])
        chosen = reviewed_rows(train_on(options, start, seed), start, {"text": rest.texts}, _ADDED_ROWS)
        trial = {
            how: accuracy(train_on(options, start.joined(rest.take(rows)), seed), test)
            for how, rows in (("review", chosen), ("random", range(_ADDED_ROWS)))
        }
        trials.append(trial | {"gain": trial["review"] - trial["random"]})
        common.report("labelling", seed=seed, **trials[-1])
    summarise("labelling", trials)


def flipped(options: argparse.Namespace) -> None:
    """The share of the flipped labels that are in the top tenth of the review, by a model that learned them."""
    dataset, trials = draws.load("banking77", options.data_dir), []
    for seed in range(options.seeds):
        split = draws.draw(dataset, "banking77", seed)[1]
        clean = split.train.joined(split.dev)
        rng, labels = np.random.default_rng(seed), labels_of(clean)
        classes, rows = sorted(set(labels)), rng.permutation(len(clean))[: round(_FLIPPED_SHARE * len(clean))]
        for row in rows:
            labels[row] = str(rng.choice([label for label in classes if label != labels[row]]))
        model = train(options, Source(clean.texts, labels), seed)
        top = reviewed_rows(model, clean, {"text": clean.texts, "label": labels}, len(clean) // 10)
        trials.append({"found": float(np.isin(rows, top).mean())})
        common.report("flipped", seed=seed, **trials[-1])
    summarise("flipped", trials)


def languages(options: argparse.Namespace) -> None:
    frozen = building.encoder(Encoding(encoder=MULTILINGUAL_ENCODER))
    reader = Conceptualizer(load_knowledge_base("none"))
    encode = BatchRunner(reader, lambda words: Reading(reader, words).states(frozen)[:, 0])
    for language in ("de", "tr", "zh"):
        learned, test = (read(options, f"xsid/{language}_{part}.csv") for part in ("train", "test"))
        trials = []
        for seed in range(options.seeds):
            model = train_on(options, learned, seed, language=language)
            trials.append({"accuracy": accuracy(model, test)})
            common.report(language, seed=seed, **trials[-1])
        summarise(language, trials)
        vectors = [normalize(encode(part.texts)) for part in (learned, test)]
        head = LogisticRegression(C=10, max_iter=1000).fit(vectors[0], labels_of(learned))
        runs = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True), LinearSVC())
        common.report(
            language,
            character_svm=runs.fit(learned.texts, labels_of(learned)).score(test.texts, labels_of(test)),
            frozen_encoder=head.score(vectors[1], labels_of(test)),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (names, labelling, flipped, languages)}
    given = common.arguments(__doc__, parts=",".join(parts), seeds=3)
    for part in given.parts.split(","):
        parts[part](given)
