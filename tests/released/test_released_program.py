"""A user's program, written from the manual of the release. See README.md before changing this file.

It checks what answers are made of and that they agree with one another, and never how good a model is.
"""

import csv
import itertools
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose
from released_commands import json_lines, output, run_commands

import tcv_keras

PRODUCTS = {
    "phones": ("phone", ["Quillon", "Zephra", "Aurora 9"]),
    "printing": ("printer", ["Vellix", "Inkara", "Papyra"]),
}
PHRASES = [
    "My {} is not working.",
    "The {} makes a noise at night.",
    "How do I reset the {} again?",
    "Please send me another {} soon.",
    "Our {} fell off the table.",
    "Is the {} still under warranty?",
    "I cannot switch my {} on.",
    "Where is the manual of the {}?",
]
ROWS = [(phrase.format(name), team) for phrase in PHRASES for team, (_, names) in PRODUCTS.items() for name in names]
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
PAIRS = [(a, b, 1.5 + 3 * (one == other)) for (a, one), (b, other) in itertools.pairwise(ROWS)]
QUESTIONS = ["My Vellix is not working.", "Où est mon Zephra? 🙂", ""]
ON_STANDARD_INPUT = "".join(f"{text}\n" for text in QUESTIONS)

OFFLINE = "--kb=products.csv --vectors=none"
COLUMNS = "--text_column=body --label_column=2"
COMMANDS = {
    "help": "tcv --help",
    "train_help": "tcv train --help",
    "build": "tcv kb build table:products.csv probase:probase.txt --out=my_kb --typical_concepts=5",
    "rebuild": "tcv kb build products.csv probase:probase.txt --out=my_kb --overwrite",
    "show": "tcv kb show Aurora 9 --kb=my_kb",
    "conceptualize": "tcv conceptualize --kb=my_kb --unambiguous_percent=50 --noall_vote 'An otter ate my Vellix'",
    "train": f"tcv train --data=tickets.csv {COLUMNS} {OFFLINE} --epochs=2 --out=runs/tickets",
    "train_again": f"python -m tcv_keras.train --data=tickets.csv {COLUMNS} {OFFLINE} --out=runs/tickets",
    "predict": "tcv predict --run=runs/tickets",
    "predict_file": "python -m tcv_keras.predict --run=runs/tickets --data=tickets.csv --text_column=1",
    "explain": "tcv predict --run=runs/tickets --explain 'Vellix broke'",
    "evaluate": "tcv evaluate --run=runs/tickets --data=tickets.csv",
    "tflite": "tcv export --run=runs/tickets --format=tflite --quantize=int8 --max_size_mb=500 --out=tickets.tflite",
    "saved_model": "python -m tcv_keras.export --run=vectors --out=served/saved_model",
    "pair": "tcv predict --run=pairs 'My Vellix broke' 'My Inkara broke'",
    "evaluate_pairs": "tcv evaluate --run=pairs --data=pairs.csv --text_column=a --text_b_column=b --score_column=3",
    "embed": "tcv embed --run=vectors 'My Vellix broke'",
    "npy": "tcv embed --run=vectors --data=texts.txt --out=vectors.npy",
    "nearest": f"tcv embed --run=vectors --nearest=2 --among=texts.txt '{TEXTS[0]}'",
    "beam": "tcv beam conceptualize --kb=my_kb --data=texts.txt --out=concepts/part -- --direct_num_workers=1",
    "ablate": "tcv ablate --flagfile=trec.flags --data_dir=data --sweep=filters --values=2 --sizes=all --out=ablation",
}


def write_table(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def column(rows, key):
    return [row[key] for row in rows]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    write_table(folder / "tickets.csv", ("body", "team"), ROWS)
    write_table(folder / "pairs.csv", ("a", "b", "likeness"), PAIRS)
    products = [(name, kind) for kind, names in PRODUCTS.values() for name in names]
    write_table(folder / "products.csv", ("product", "category"), products)
    questions = [f"{'ENTY:other' if label == 'phones' else 'DESC:manner'} {text}\n" for text, label in ROWS]
    files = {
        "texts.txt": "".join(f"{text}\n" for text in TEXTS),
        "probase.txt": "animal\totter\t3\nanimal\theron\t2\n",
        "glove.txt": "vellix 1 0 0 1\nquillon 0 1 0 1\nprinter 1 0 1 0\nphone 0 1 1 0\nmy 1 1 0 0\n",
        "data/trec/train_5500.label": "".join(questions[:42]),
        "data/trec/TREC_10.label": "".join(questions[42:]),
        "trec.flags": "--task=trec\n--recipe=paper\n--kb=knowledge_base\n--vectors=glove.txt\n--epochs=1\n--seed=3\n"
        "--seeds=1\n--filter_widths=1,2\n--context_units=2\n--class_weights=balanced\n",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    for name in ("vectors", "pairs", "knowledge_base"):
        with tarfile.open(Path(__file__).with_name("stored") / "1" / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", autouse=True)
def without_downloads(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCV_CACHE", str(folder / "cache"))
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="module")
def done(folder):
    return run_commands(folder, COMMANDS, input=ON_STANDARD_INPUT, env=os.environ | {"PYTHONUTF8": "1"})


@pytest.fixture(scope="module")
def model(folder, done):
    output(done["train"])
    return tcv_keras.load(folder / "runs" / "tickets")


def test_help_lists_the_commands_and_flags(done):
    for name in ("train", "predict", "evaluate", "embed", "conceptualize", "export", "kb", "ablate", "beam"):
        assert f" {name} " in output(done["help"])
    assert "--data" in output(done["train_help"])


def test_a_refusal_is_an_error_line_and_a_status(folder, done):
    assert done["train_again"]["status"] == 1
    assert "--overwrite" in done["train_again"]["stderr"]
    command = [sys.executable, "-m", "tcv_keras.predict", "--run=absent", "a text"]
    refused = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert (refused.returncode, refused.stdout, refused.stderr[:7]) == (1, "", "Error: ")
    with pytest.raises(tcv_keras.InputError):
        tcv_keras.load(folder / "absent")


def test_kb_builds_and_shows_and_conceptualize_reads_the_result(done):
    assert json.loads(output(done["build"]))["typical_concepts"] == 5
    manifest = json.loads(output(done["rebuild"]))
    assert (manifest["path"], manifest["entities"], manifest["concepts"]) == ("my_kb", 8, 3)
    shown = json.loads(output(done["show"]))
    assert shown.keys() >= {"entity", "entropy", "concepts", "senses"}
    assert shown["concepts"][0].keys() >= {"concept", "concept_given_entity", "entity_given_concept"}
    assert column(shown["concepts"], "concept") == ["phone"]
    (row,) = json_lines(done["conceptualize"])
    assert (row["text"], column(row["entities"], "concept")) == ("An otter ate my Vellix", ["animal", "printer"])
    assert row["entities"][0].keys() >= {"text", "concept", "entropy", "candidates"}
    assert row["entities"][0]["candidates"][0].keys() >= {"concept", "probability"}


def test_training_leaves_the_run_folder(done, model):
    assert "accuracy" in output(done["train"])
    names = {"report.html", "metrics.json", "config.json", "saved_model", "model.keras", "logs", "dev.json", "seen.npy"}
    assert {path.name for path in model.run.iterdir()} >= names
    assert isinstance(model, tcv_keras.TrainedModel)
    assert (model.labels, model.takes_pairs) == (("phones", "printing"), False)
    assert model.config.keys() >= {
        "format_version",
        "dataset",
        "columns",
        "recipe",
        "settings",
        "checksums",
        "versions",
    }
    assert model.config["settings"]["epochs"] == 2
    assert model.metrics == json.loads((model.run / "metrics.json").read_bytes())
    assert all(model.metrics[part].keys() >= {"accuracy", "macro_f1"} for part in ("test", "dev", "baseline"))


def test_load_task_reads_a_benchmark(folder):
    from tcv_keras.data.tasks import load_task

    trec = load_task("trec", data_dir=folder / "data")
    assert (trec.train.texts[0], trec.train.labels[0]) == (TEXTS[0], ("entity",))


def test_predict_stream_and_the_command_agree(done, model):
    answers = model.predict(QUESTIONS)
    assert column(answers, "text") == QUESTIONS
    assert list(model.stream(iter(QUESTIONS))) == answers
    assert model.predict(texts=QUESTIONS[0])[0]["label"] == answers[0]["label"]
    printed = json_lines(done["predict"])
    assert column(printed, "text") == QUESTIONS
    assert_allclose(column(printed, "probability"), column(answers, "probability"), atol=1e-4)
    assert column(json_lines(done["predict_file"]), "label") == column(model.predict(TEXTS), "label")


def test_an_explanation_has_words_and_concepts(done, model):
    for (answer,) in (json_lines(done["explain"]), model.explain(["Vellix broke"])):
        assert answer["label"] in model.labels
        assert answer["explanation"].keys() >= {"words", "concepts", "unexplained_tokens"}
        first, second = sorted(answer["explanation"]["words"], key=lambda word: word["position"])
        assert (first["text"].lower(), second["text"], type(first["weight"])) == ("vellix", "broke", float)
        assert (first["concepts"][0]["concept"], first["concepts"][0]["attention"]) == ("printer", 1)


def test_evaluate_takes_a_file_or_lists(folder, done, model):
    # Rows that the model has learned are no longer scored, so the training file gives the run's own test score.
    right = model.metrics["test"]["accuracy"]
    for metrics in (
        json.loads(output(done["evaluate"])),
        model.evaluate(folder / "tickets.csv"),
        model.evaluate(str(folder / "tickets.csv"), columns=tcv_keras.Columns(text="body", label=2)),
        model.evaluate(TEXTS, LABELS),
    ):
        assert metrics.keys() >= {"macro_f1", "ece", "per_class", "examples"}
        assert metrics["accuracy"] == pytest.approx(right)


def test_a_classifier_gives_vectors_neighbours_and_entities(model):
    vectors = model.embed(QUESTIONS)
    assert (type(vectors), vectors.ndim, len(vectors)) == (np.ndarray, 2, 3)
    (row,) = model.nearest(TEXTS[:1], 2, TEXTS)
    assert (row["text"], len(row["texts"]), row["texts"][0]["cosine"]) == (TEXTS[0], 2, pytest.approx(1, abs=1e-3))
    assert set(column(row["concepts"], "concept")) == {"phone", "printer"}
    assert column(model.conceptualize(QUESTIONS)[0]["entities"], "concept") == ["printer"]


def test_the_saved_model_has_its_signatures(model):
    folder = model.run / "saved_model" / "1"
    loaded, texts = tf.saved_model.load(str(folder)), tf.constant(QUESTIONS)
    served, answers = loaded.signatures["serving_default"](text=texts), model.predict(QUESTIONS)
    assert tuple(json.loads((folder / "assets.extra" / "labels.json").read_bytes())) == model.labels
    assert served["label"].numpy()[0].decode() == answers[0]["label"]
    assert (served["label"].shape, served["probabilities"].shape) == ((3,), (3, 2))
    assert_allclose(np.max(served["probabilities"], 1), column(answers, "probability"), atol=0.01)
    assert_allclose(loaded.signatures["vector"](text=texts)["vector"], model.embed(QUESTIONS), atol=0.01)
    found = loaded.signatures["concepts"](text=texts)
    assert found["concepts"].numpy().tolist() == [[b"printer"], [b"phone"], [b""]]
    assert found["entities"].shape == (3, 1)


def test_the_tflite_file_takes_bytes(folder, done, model):
    report = json.loads(output(done["tflite"]))
    assert report.keys() >= {"path", "size_mb", "latency_ms", "texts", "agreement", "largest_difference"}
    runner = Interpreter(str(folder / report["path"])).get_signature_runner()
    outputs = runner(text=np.frombuffer(QUESTIONS[0].encode(), np.uint8))
    assert tuple(label.decode() for label in outputs["labels"]) == model.labels
    assert outputs["label"].tolist() == [outputs["labels"][outputs["probabilities"].argmax()]]
    assert outputs["probabilities"].shape == (1, 2)
    assert outputs["probabilities"].max() == pytest.approx(model.predict(QUESTIONS[0])[0]["probability"], abs=0.3)


def test_the_keras_file_loads_and_takes_strings(model):
    import tcv_keras.models  # noqa: F401

    assert isinstance(model.keras_model, keras.Model)
    probabilities = keras.saving.load_model(model.run / "model.keras")(tf.constant(QUESTIONS))
    assert_allclose(np.max(probabilities, 1), column(model.predict(QUESTIONS), "probability"), atol=1e-4)


def test_the_conceptualizer_works_in_a_users_own_model(folder):
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer

    conceptualizer = Conceptualizer(load_knowledge_base(str(folder / "products.csv")))
    text = keras.Input((), dtype="string")
    found = conceptualizer(text)
    assert found.keys() >= {"senses", "words", "entities", "concepts"}
    vectors = keras.layers.Embedding(conceptualizer.concept_count + 1, 16, mask_zero=True)(found["senses"])
    own = keras.Model(text, keras.layers.GlobalAveragePooling1D()(vectors))
    own.save(folder / "own.keras")
    texts = tf.constant(["My Vellix broke", "Inkara", "Quillon"])
    printer, other_printer, phone = keras.saving.load_model(folder / "own.keras")(texts).numpy()
    assert_allclose([printer, other_printer, phone], own(texts), atol=1e-6)
    assert np.allclose(printer, other_printer) and not np.allclose(printer, phone)


def test_the_commands_score_pairs(done):
    (row,) = json_lines(done["pair"])
    assert (row["text_a"], row["text_b"], 1 <= row["score"] <= 5) == ("My Vellix broke", "My Inkara broke", True)
    assert json.loads(output(done["evaluate_pairs"])).keys() >= {"pearson", "spearman", "mse"}


def test_the_commands_give_vectors(folder, done):
    (row,) = json_lines(done["embed"])
    assert output(done["npy"]) == ""
    assert np.load(folder / "vectors.npy").shape == (len(TEXTS), len(row["vector"]))
    (near,) = json_lines(done["nearest"])
    assert (near["texts"][0]["text"], len(near["texts"]), len(near["concepts"])) == (TEXTS[0], 2, 2)
    assert Path(json.loads(output(done["saved_model"]))["path"]) == Path("served/saved_model/1")
    loaded = tf.saved_model.load(str(folder / "served/saved_model/1"))
    served = loaded.signatures["serving_default"](text=tf.constant([row["text"]]))
    assert_allclose(served["vector"], [row["vector"]], atol=1e-4)


def test_beam_writes_numbered_files_of_json_lines(folder, done):
    output(done["beam"])
    files = sorted((folder / "concepts").iterdir())
    assert files[0].name == "part-000000.jsonl"
    assert [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()] == TEXTS


def test_ablate_trains_on_a_benchmark_with_a_stored_knowledge_base_and_a_vector_file(folder, done):
    assert output(done["ablate"]).startswith("| Texts | filters |")
    results = json.loads((folder / "ablation" / "results.json").read_bytes())
    assert (results["data"], results["metric"]) == ("trec-partial", "accuracy")
    assert [(row["value"], row["texts"], len(row["test"])) for row in results["rows"]] == [("2", 42, 1)]
    assert (folder / "ablation" / "plot.png").is_file()


def test_fit_takes_lists_of_labels_and_folds(folder):
    labels = [[label, *["question"] * text.endswith("?")] for text, label in ROWS]
    settings = {"kb": "none", "vectors": "none", "epochs": 1, "filter_widths": [1], "folds": 3, "max_folds": 1}
    model = tcv_keras.fit(TEXTS, labels, recipe="paper", out=folder / "several", **settings)
    assert (model.labels, model.metrics["test"]["examples"]) == (("phones", "printing", "question"), 16)
    (answer,) = model.predict(TEXTS[:1])
    assert answer["label"] in model.labels
    assert set(answer["labels"].keys()) <= set(model.labels)


def test_fit_takes_pairs_and_scores(folder):
    pairs, scores = [row[:2] for row in PAIRS], [row[2] for row in PAIRS]
    settings = {"kb": folder / "products.csv", "vectors": "none", "epochs": 1, "dimensions": 4, "skip_gram_epochs": 1}
    model = tcv_keras.fit(pairs, scores, out=str(folder / "related"), overwrite=True, **settings)
    assert (model.takes_pairs, model.labels) == (True, ())
    one, other = column(model.predict([pairs[0], pairs[0][::-1]]), "score")
    assert one == pytest.approx(other, abs=1e-4)
    assert model.evaluate(pairs, scores).keys() >= {"pearson", "spearman", "mse"}
    loaded = tf.saved_model.load(str(model.run / "saved_model" / "1"))
    text_a, text_b = (tf.constant([text]) for text in pairs[0])
    assert_allclose(loaded.signatures["serving_default"](text_a=text_a, text_b=text_b)["score"], [one], atol=1e-3)
    words = [line.split()[0] for line in (model.run / "vectors.txt").read_text("utf-8").splitlines()]
    assert {"my", "concept:printer"} <= set(words)


def test_fit_takes_a_file_of_texts_with_the_flags_as_keywords(folder):
    write_table(folder / "unlabelled.csv", ("id", "body"), enumerate(TEXTS))
    settings = {"model": "tcv", "kb": "none", "vectors": "none", "dimensions": 4, "skip_gram_epochs": 1}
    model = tcv_keras.fit(folder / "unlabelled.csv", text_column="body", out=folder / "alone", **settings)
    assert model.embed(QUESTIONS).shape == (3, 4)
    with pytest.raises(tcv_keras.InputError):
        model.predict(QUESTIONS)
