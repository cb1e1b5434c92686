"""Made the files in stored/2. It is kept as their record, and runs only with the code of the release:

    git worktree add ../release 06588a6
    PYTHONPATH=../release python tests/released/make_2.py

The inputs are those of make_1.py, with a catalogue that has a hierarchy, aliases and codes.
"""

import os
import shutil
import tempfile
from pathlib import Path

import make_1
import released_answers as ask

import tcv_keras
from tcv_keras.startup import collect_garbage_rarely, load_tensorflow

SMALL = {"vectors": "bert", **make_1.CCRCNN}
TUNED = {"encoder": "bert", "tuned_blocks": 1, "encoder_rate": 1e-3, "concept_width": 8, "max_length": 32}
TUNED |= {"filters": 4, "context_units": 4, "projection": 8}
TCV = {"vectors": "bert", **make_1.TCV}
RUNS = {
    "tuned": {"data": "tickets.csv", **TUNED},
    "tuned_several_labels": {"data": "tags.csv", "label_separator": ";", "kb": "none", **TUNED},
    "class_names": {"classes": ["phones", "printing", "billing"], **TUNED},
    "frozen_encoder": {"data": "tickets.csv", "encoder": "bert", "add_concepts": False, "pooled_blocks": 2, **SMALL},
    "ccrcnn": {"data": "tickets.csv", **SMALL},
    "tcv_classifier": {"data": "tickets.csv", **TCV},
    "vectors": {"data": "texts.txt", **TCV, "vectors": "none"},
    "bert_pairs": {"data": "pairs.csv", "encoder": "bert", **TCV, **make_1.ENCODER, "learning_rate": 0.02},
}


def write_catalogue():
    products = make_1.read_example("products.csv") + make_1.MORE_PRODUCTS
    rows = [(name, f"goods > {kind}", f"{name[:3]}-{100 + at}") for at, (name, kind) in enumerate(products)]
    make_1.write_table("products.csv", ("product", "category", "sku"), [*rows, ("IT", "services > support", "")])


def store_run(name):
    tcv_keras.fit(**{"kb": "products.csv"} | RUNS[name], out=name)
    # Nothing reads these again, and the names of the logs hold the machine's.
    shutil.rmtree(Path(name, "logs"))
    shutil.rmtree(Path(name, "saved_model"))
    Path(name, "report.html").unlink()
    model = tcv_keras.load(name)
    questions = [ask.entities, ask.vectors]
    if model.labels or model.takes_pairs:
        questions.append(ask.predictions)
    if model.labels:
        questions.append(ask.explanations)
    if model.labels and "several" not in name:
        questions.append(ask.sure_predictions)
    make_1.store(name, {question.__name__: question(model) for question in questions})


if __name__ == "__main__":
    make_1.STORED = make_1.STORED.with_name("2")
    make_1.STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # A run records its inputs' paths as they were given, so all are relative.
        os.environ["TCV_CACHE"] = str(Path(folder, "cache"))
        collect_garbage_rarely()
        load_tensorflow()
        make_1.write_inputs()
        write_catalogue()
        make_1.store_knowledge_base()
        for run in RUNS:
            store_run(run)
