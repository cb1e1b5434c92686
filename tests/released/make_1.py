"""Made the files in stored/1. It is kept as their record, and runs only with the code of the release:

    git worktree add ../release 2552517
    PYTHONPATH=../release python tests/released/make_1.py

The weights are trained here from random ones, on the release's invented examples and the rows below.
"""

import csv
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import released_answers as ask

import tcv_keras
from tcv_keras.startup import collect_garbage_rarely, load_tensorflow

RELEASE = Path(tcv_keras.__file__).resolve().parents[1]
STORED = Path(__file__).resolve().with_name("stored") / "1"

# Names with two senses, and names and texts whose tokens depend on the rule.
MORE_PRODUCTS = [
    *[(name, "animal") for name in ("jaguar", "otter", "heron", "lynx")],
    *[(name, "phone") for name in ("Jaguar", "ゼフラ", "제프라")],
    *[(name, "printer") for name in ("เวลลิกซ์", "वेलिक्स", "Lumo™ Dock")],
    *[(name, "router") for name in ("Wi-Fi Booster", "O'Mara's Hub", "Straße")],
]
MORE_TICKETS = 3 * [
    ("ゼフラがうごかない。", "phones"),
    ("私のゼフラは東京で壊れた", "phones"),
    ("เครื่องพิมพ์เวลลิกซ์ไม่ทำงาน เวลลิกซ์ เสีย", "printing"),
    ("My Lumo™ Dock's tray doesn't close 🙂", "printing"),
]

CCRCNN = {"epochs": 6, "learning_rate": 0.01, "filters": 4, "context_units": 4, "projection": 8}
TCV = {"model": "tcv", "dimensions": 8, "pretrained_width": 8, "epochs": 6, "max_units": 600}
ENCODER = {"recipe": "accurate", "encoder_blocks": 0, "concept_width": 8, "max_length": 32}
PAIR_HEAD = {"pair_projection": 8, "pair_hidden": 8, "learning_rate": 0.02}
RUNS = {
    "ccrcnn": {"data": "tickets.csv", **CCRCNN},
    "ccrcnn_paper": {"data": "tickets.csv", "recipe": "paper", "epochs": 6, "filters": 4, "context_units": 4},
    "several_labels": {"data": "tags.csv", "label_separator": ";", "kb": "none", **CCRCNN},
    "tcv_classifier": {"data": "tickets.csv", **TCV},
    "tcv_paper": {"data": "tickets.csv", "recipe": "paper", "vectors": "none", **TCV},
    "vectors": {"data": "texts.txt", "vectors": "none", **TCV},
    "pairs": {"data": "pairs.csv", **TCV, **PAIR_HEAD},
    "bert_classifier": {"data": "tickets.csv", "encoder": "bert", **CCRCNN, **ENCODER},
    "roberta_pairs": {"data": "pairs.csv", "encoder": "roberta", **TCV, **ENCODER, "learning_rate": 0.02},
}


def read_example(name):
    with (RELEASE / "examples" / name).open(encoding="utf-8", newline="") as stream:
        return [tuple(row) for row in csv.reader(stream)][1:]


def write_table(name, header, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def write_inputs():
    sys.path.append(str(RELEASE / "tests"))
    from checkpoints import write_checkpoint

    tickets = read_example("tickets.csv") + MORE_TICKETS
    texts = [text for text, _ in tickets]
    write_table("products.csv", ("product", "category"), read_example("products.csv") + MORE_PRODUCTS)
    write_table("tickets.csv", ("text", "label"), tickets)
    tags = [(text, label + ";mine" * ("my " in text.lower())) for text, label in tickets]
    write_table("tags.csv", ("body", "tags"), tags)
    rows = sorted(tickets, key=lambda row: row[1])
    pairs = [(row, rows[(at + step) % len(rows)]) for at, row in enumerate(rows) for step in (1, 45 + at % 120)]
    write_table("pairs.csv", ("text_a", "text_b", "score"), [(a[0], b[0], 1 + 4 * (a[1] == b[1])) for a, b in pairs])
    Path("texts.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
    for family in ("bert", "roberta"):
        Path(family).mkdir()
        write_checkpoint(Path(family), family, texts)


def store(name, answers):
    """The folder as an archive that names no user or time, and its answers with one text a line."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(STORED / f"{name}.tar.xz", "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(name, filter=anonymous)
    lists = (f'"{kind}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for kind, rows in answers.items())
    (STORED / f"{name}.json").write_text("{\n" + ",\n".join(lists) + "\n}\n", encoding="utf-8")


def store_knowledge_base():
    from tcv_keras.models.conceptualizing import EntityDescriber, describe_term

    from tcv_keras.knowledge.sources import build_knowledge_base, load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer

    build_knowledge_base(["products.csv"], Path("knowledge_base"))
    knowledge = load_knowledge_base("knowledge_base")
    found = list(EntityDescriber(Conceptualizer(knowledge)).describe(ask.TEXTS))
    store("knowledge_base", {"entities": found, "terms": [describe_term(knowledge, "jaguar")]})


def store_run(name):
    tcv_keras.fit(**{"kb": "products.csv", "vectors": "bert"} | RUNS[name], out=name)
    # Nothing reads these again, and the names of the logs hold the machine's.
    shutil.rmtree(Path(name, "logs"))
    Path(name, "report.html").unlink()
    if name != "ccrcnn":
        shutil.rmtree(Path(name, "saved_model"))
    model = tcv_keras.load(name)
    questions = [ask.entities, ask.vectors]
    questions += [ask.predictions] * bool(model.labels or model.takes_pairs) + [ask.explanations] * bool(model.labels)
    store(name, {question.__name__: question(model) for question in questions})


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # A run records its inputs' paths as they were given, so all are relative.
        os.environ["TCV_CACHE"] = str(Path(folder, "cache"))
        collect_garbage_rarely()
        load_tensorflow()
        write_inputs()
        store_knowledge_base()
        for run in RUNS:
            store_run(run)
