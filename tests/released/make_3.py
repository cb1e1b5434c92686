"""Made the files in stored/3. It is kept as their record, and runs only with the code of the release:

    git worktree add ../release b83177e
    PYTHONPATH=../release python tests/released/make_3.py

The inputs are those of make_1.py, with a richer catalogue, a few ordinary words, branches and texts of no class.
"""

import os
import shutil
import tempfile
from pathlib import Path

import make_1
import released_answers as ask

import tcv_keras
from tcv_keras.export.edge import EdgeModel
from tcv_keras.startup import collect_garbage_rarely, load_tensorflow

KB = "probase:words.tsv,products.csv"
TUNED = {"encoder": "bert", "tuned_blocks": 1, "encoder_rate": 1e-3, "learning_rate": 0.01, "max_length": 32}
SMALL = {"recipe": "small", "vectors": "bert", **make_1.CCRCNN}
BRANCHES = {"phones": "devices > phones", "printing": "devices > printing", "audio": "devices > audio"}
RUNS = {
    "tuned": {"data": "with_chat.csv", "no_class": "other", "rename": BRANCHES, **TUNED},
    "checked": {"data": "tidy.csv", "checked": "checked.csv", **TUNED},
    "several_labels": {"data": "tags.csv", "label_separator": ";", **TUNED},
    "small": {"data": "tickets.csv", **SMALL},
    "tuned_pairs": {"data": "pairs.csv", **make_1.TCV, **TUNED, "concept_width": 8, "pair_hidden": 8, "epochs": 2},
}
# Each file is named, and has the run that it is made from and the arguments of `export`.
FILES = {
    "plain": ("tuned", {"threshold": 0.5}),
    "portable": ("tuned", {"threshold": 0.5, "portable": True, "max_bytes": 256}),
    "several_labels": ("several_labels", {"portable": True, "max_bytes": 256}),
    "small": ("small", {}),
}
CHAT = [
    f"{start} {topic}?"
    for start in ("What is the capital of", "How is the weather in", "Who won the match in", "Can I fly to")
    for topic in ("Chile", "Norway", "Kenya", "Japan", "Italy", "Canada")
]
ORDINARY_WORDS = {"team": "group", "slack": "looseness", "wireless": "radio", "laser": "light", "printer": "machine"}
ORDINARY_WORDS |= {"weather": "phenomenon", "invoice": "document", "receipt": "document", "address": "place"}
MORE_THINGS = [
    ("Grazer", "goods > printer", "MW-310", "Grazr|Lawn King"),
    ("Tintero 300 Wireless Laser Printer", "goods > printer", "", ""),
    ("Teams", "services > subscription", "", ""),
    ("Slack", "services > subscription", "", ""),
    ("IT", "services > support", "", ""),
]


def write_more_inputs():
    header, products = ("product", "category", "sku", "aliases"), make_1.read_example("products.csv")
    products += make_1.MORE_PRODUCTS
    rows = [(name, f"goods > {kind}", f"{name[:3]}-{100 + at}", "") for at, (name, kind) in enumerate(products)]
    make_1.write_table("products.csv", header, rows + MORE_THINGS)
    moved = [(name, "goods > printer" if name == "Quillon" else kind, *rest) for name, kind, *rest in rows]
    make_1.write_table("moved.csv", header, [*moved, *MORE_THINGS, ("Aaxor", "goods > router", "", "")])
    Path("words.tsv").write_text("".join(f"{concept}\t{word}\t9\n" for word, concept in ORDINARY_WORDS.items()))
    tickets, header = make_1.read_example("tickets.csv"), ("text", "label")
    make_1.write_table("with_chat.csv", header, tickets + [(text, "other") for text in CHAT])
    make_1.write_table("tidy.csv", header, [row for at, row in enumerate(tickets) if at % 3])
    make_1.write_table("checked.csv", header, tickets[::3] + [(text, "") for text in CHAT])


def store_knowledge_base():
    from tcv_keras.inference.entities import EntityDescriber, describe_term
    from tcv_keras.knowledge.sources import build_knowledge_base, load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer

    build_knowledge_base(KB.split(","), Path("knowledge_base"))
    knowledge = load_knowledge_base("knowledge_base")
    describer = EntityDescriber(Conceptualizer(knowledge))
    found = {"entities": ask.TEXTS, "listed_entities": ask.LISTED_TEXTS[3:]}
    found = {name: list(describer.describe(texts)) for name, texts in found.items()}
    make_1.store("knowledge_base", found | {"terms": [describe_term(knowledge, "jaguar")]})


def store_file(name, run, arguments):
    """The file lies in a folder of its own, beside the description that a portable file has."""
    folder = Path(f"{name}_tflite")
    folder.mkdir()
    tcv_keras.load(run).export(folder / "model.tflite", **arguments)
    answers = EdgeModel(folder / "model.tflite").predict(ask.TEXTS + ask.LISTED_TEXTS)
    make_1.store(folder.name, {"predictions": answers})


def store_run(name):
    # Nothing reads these again, and the names of the logs hold the machine's.
    shutil.rmtree(Path(name, "logs"), ignore_errors=True)
    shutil.rmtree(Path(name, "saved_model"))
    Path(name, "report.html").unlink(missing_ok=True)
    model = tcv_keras.load(name)
    questions = [ask.entities, ask.vectors, ask.predictions]
    if model.labels:
        questions += [ask.sure_predictions, ask.listed_predictions, ask.mail_predictions, ask.mail_vectors]
    if name in ("tuned", "small"):
        questions.append(ask.explanations)
    if name in ("tuned", "checked"):
        questions.append(ask.precise_predictions)
    make_1.store(name, {question.__name__: question(model) for question in questions})


if __name__ == "__main__":
    make_1.STORED = make_1.STORED.with_name("3")
    make_1.STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # A run records its inputs' paths as they were given, so all are relative.
        os.environ["TCV_CACHE"] = str(Path(folder, "cache"))
        collect_garbage_rarely()
        load_tensorflow()
        make_1.write_inputs()
        write_more_inputs()
        store_knowledge_base()
        models = {run: tcv_keras.fit(**settings, kb=KB, out=run) for run, settings in RUNS.items()}
        updated = models["tuned"].update(KB.replace("products", "moved"), "updated").keras_model
        assert all((updated.stand_ins, updated.speller, updated.ancestors, models["checked"].keras_model.traffic))
        for file, (run, arguments) in FILES.items():
            store_file(file, run, arguments)
        for run in [*RUNS, "updated"]:
            store_run(run)
