"""The commands, run as a user runs them."""

import csv
import functools
import itertools
import json
import re
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from bare_training import LABELS, TEXTS
from conftest import (
    OFFLINE_FLAGS,
    PRODUCTS,
    TICKETS,
    assert_refused,
    command_line,
    run_command,
    user_environment,
)
from numpy.testing import assert_allclose, assert_array_equal
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.util.tensor_util import make_ndarray

import tcv_keras

LINES = [b"My Pelix is not working.", b"", "🙂🙂".encode(), b"caf\xe9 \xff Inkara", b"zzqx vvkj", TEXTS[1].encode()]
ROWS = [text if row % 7 else "" for row, text in enumerate(TEXTS * 8)]
NEW_TEXTS = [f"{text} Thank you, number {row}." for row, text in enumerate(TEXTS)]
ARGUMENTS = ["Vellix broke", "Où est mon Skylo?"]
NOISE = re.compile(r"tensorflow|cuda|onednn|absl|xla|warning|^[IWEF]\d{4} |\.cc:\d", re.IGNORECASE | re.MULTILINE)

# Importing TensorFlow takes most of a short command's time, so these share one process, each through `tcv`.
IN_TURN = """
import json, os, sys
from tcv_keras.__main__ import main

codes = {}
for name, arguments in json.loads(sys.argv[1]).items():
    for stream, suffix in ((sys.stdout, "out"), (sys.stderr, "err")):
        stream.flush()
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT), stream.fileno())
    sys.argv, codes[name] = ["tcv", *arguments], 0
    try:
        main()
    except SystemExit as stop:
        codes[name] = 1
        print(stop.code, file=sys.stderr)
    except Exception:
        codes[name] = 1
        sys.excepthook(*sys.exc_info())
with open("codes.json", "w") as stream:
    json.dump([codes, "tensorflow" in sys.modules], stream)
"""

SERVE = """
import json, sys
sys.modules["tcv_keras"] = None
import tensorflow as tf, tensorflow_text

model = tf.saved_model.load(sys.argv[1])
answer = model.signatures["serving_default"](text=tf.constant(sys.stdin.buffer.read().splitlines()))
print(json.dumps({name: values.numpy().tolist() for name, values in answer.items()}, default=bytes.decode))
"""


def run_in_turn(folder, **commands):
    """Each command's finished process by name, and whether any imported TensorFlow."""
    listed = json.dumps({name: list(map(str, arguments)) for name, arguments in commands.items()})
    subprocess.run([sys.executable, "-c", IN_TURN, listed], cwd=folder, env=user_environment(), check=True, timeout=900)
    codes, imported = json.loads((folder / "codes.json").read_text())
    return {
        name: subprocess.CompletedProcess(
            commands[name], code, *((folder / f"{name}.{suffix}").read_text("utf-8") for suffix in ("out", "err"))
        )
        for name, code in codes.items()
    }, imported


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def output(done):
    assert done.returncode == 0, done.stderr
    assert not NOISE.search(done.stderr), done.stderr
    return done.stdout


def json_lines(done):
    return [json.loads(line) for line in output(done).splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def classifier(classifier_run):
    return tcv_keras.load(classifier_run)


@pytest.fixture(scope="module")
def done(folder, classifier_run, vector_run, pair_run):
    write_csv(folder / "rows.csv", enumerate(ROWS), ("id", "text"))
    write_csv(folder / "new.csv", zip([*NEW_TEXTS, *TEXTS[:3]], [*LABELS, *LABELS[:3]], strict=True))
    write_csv(folder / "strange.csv", [(TEXTS[0], "network"), (TEXTS[1], "legal")])
    (folder / "more.csv").write_text("product,category\nblood orange,fruit\nquince,fruit\nKivo,fruit\n")
    (folder / "two.csv").write_text("instance,concept,count\napple,fruit,3\napple,company,2\n")
    damaged = shutil.copytree(classifier_run, folder / "damaged") / "model.keras"
    damaged.write_bytes(damaged.read_bytes()[:100_000])
    classifier, vectors = f"--run={classifier_run}", f"--run={vector_run}"
    return run_in_turn(
        folder,
        file=["predict", classifier, "--data=rows.csv"],
        explain=["predict", classifier, "--explain", *ARGUMENTS],
        pair=["predict", f"--run={pair_run}", *TEXTS[:2], *TEXTS[1::-1]],
        evaluate=["evaluate", classifier, "--data=new.csv"],
        embed=["embed", vectors, *ROWS[:3]],
        npy=["embed", vectors, "--data=rows.csv", "--out=vectors.npy"],
        nearest=["embed", vectors, "--nearest=2", f"--among={TICKETS}", TEXTS[2]],
        build=["kb", "build", PRODUCTS, "more.csv", "--out=compiled"],
        show=["kb", "show", "Blood", "Oranges", "--kb=compiled"],
        narrow=["kb", "build", "two.csv", "--out=narrow", "--typical_concepts=1"],
        show_narrow=["kb", "show", "apple", "--kb=narrow"],
        conceptualize=["conceptualize", "--kb=compiled", "Is my Nimbus Mini a quince?", "", "Kivo"],
        unknown_term=["kb", "show", "basalt", "--kb=compiled"],
        unknown_label=["evaluate", classifier, "--data=strange.csv"],
        no_labels=["predict", vectors, "a text"],
        damaged=["predict", "--run=damaged", "a text"],
    )[0]


@pytest.fixture(scope="module")
def piped(classifier_run):
    """`predict` in a process of its own, with bytes that are not all UTF-8 on standard input."""
    lines = b"\n".join([*LINES, b""]).decode(errors="surrogateescape")
    return run_command("predict", f"--run={classifier_run}", stdin=lines, errors="surrogateescape")


def test_help_lists_the_flags_without_importing_tensorflow(tmp_path):
    flags = {
        "train": "--recipe",
        "predict": "--explain",
        "evaluate": "--label_column",
        "embed": "--nearest",
        "conceptualize": "--kb",
        "export": "--format",
        "kb": "--overwrite",
        "ablate": "--sweep",
        "beam": "--out",
    }
    helped, imported = run_in_turn(tmp_path, tcv=["--help"], **{name: [name, "--help"] for name in flags})
    assert not imported
    for name, flag in flags.items():
        assert f"\n  {name} " in output(helped["tcv"])
        assert output(helped[name]).startswith(f"usage: tcv {name} ")
        assert f"\n  {flag} " in output(helped[name])


def test_predict_answers_every_line_of_standard_input_and_warns_only_of_the_bad_bytes(piped):
    answers = json_lines(piped)
    assert [answer["text"] for answer in answers] == [line.decode(errors="replace") for line in LINES]
    assert [answers[row]["label"] for row in (0, 3, 5)] == ["phones", "printing", "billing"]
    assert all(
        set(answer) == {"text", "label", "probability", "reason", "truncated", "unfamiliar", "paragraph", "entities"}
        for answer in answers
    )
    (warning,) = piped.stderr.splitlines()
    assert warning.startswith("Standard input, line 4 has unreadable characters")


def test_the_saved_model_gives_predicts_answers_without_this_package(classifier_run, piped):
    command = [sys.executable, "-c", SERVE, classifier_run / "saved_model" / "1"]
    served = subprocess.run(command, input=b"\n".join(LINES), capture_output=True, check=False, timeout=600)
    assert served.returncode == 0, served.stderr
    found, answers = json.loads(served.stdout), json_lines(piped)
    assert found["label"] == [answer["label"] or "" for answer in answers]
    assert_allclose(np.max(found["probabilities"], 1), [answer["probability"] for answer in answers], atol=1e-5)


def test_predict_keeps_a_files_order_and_its_empty_rows(done, classifier):
    answers = json_lines(done["file"])
    assert [answer["text"] for answer in answers] == ROWS
    expected = {answer["text"]: answer["probability"] for answer in classifier.predict(sorted(set(ROWS)))}
    assert_allclose([answer["probability"] for answer in answers], [expected[text] for text in ROWS], atol=1e-5)


def test_predict_explains_its_arguments(done):
    printer, router = json_lines(done["explain"])
    assert [printer["text"], router["text"]] == ARGUMENTS
    assert [printer["label"], router["label"]] == ["printing", "network"]
    leading = printer["explanation"]["words"][0]
    assert (leading["text"], leading["concepts"]) == ("Vellix", [{"concept": "printer", "attention": 1}])
    assert router["explanation"]["concepts"][0]["concept"] == "router"


def test_predict_takes_pairs_two_arguments_at_a_time(done):
    one, other = json_lines(done["pair"])
    assert [one["text_a"], one["text_b"]] == [other["text_b"], other["text_a"]] == TEXTS[:2]
    assert one["score"] == pytest.approx(other["score"], abs=1e-5)


def test_evaluate_scores_what_predict_answers(done, classifier):
    metrics = json.loads(output(done["evaluate"]))
    right = [answer["label"] == label for answer, label in zip(classifier.predict(NEW_TEXTS), LABELS, strict=True)]
    assert metrics["accuracy"] == pytest.approx(np.mean(right))
    assert metrics["macro_f1"] > 0.9
    assert metrics["left_out"] == 3
    assert {label: row["support"] for label, row in metrics["per_class"].items()} == dict.fromkeys(LABELS, 40)


def test_embed_writes_the_same_vectors_as_json_and_as_npy(done, folder):
    rows, array = json_lines(done["embed"]), np.load(folder / "vectors.npy")
    assert output(done["npy"]) == ""
    assert [row["text"] for row in rows] == ROWS[:3]
    assert array.shape == (len(ROWS), 32)
    assert_allclose([row["vector"] for row in rows], array[:3], atol=1e-5)
    assert_allclose(np.linalg.norm(array, axis=1), [bool(text) for text in ROWS], atol=1e-5)


def test_embed_lists_the_nearest_texts_and_concepts(done):
    (row,) = json_lines(done["nearest"])
    itself, second = row["texts"]
    assert itself == {"text": "My Quillon is not working.", "cosine": 1}
    assert 0 < second["cosine"] < 1
    assert row["concepts"][0]["concept"] == "phone"


def test_kb_merges_sources_and_shows_a_term(done):
    manifest = json.loads(output(done["build"]))
    assert (manifest["entities"], manifest["concepts"], len(manifest["sources"])) == (52, 6, 2)
    shown = json.loads(output(done["show"]))
    assert shown["entity"] == "blood orange"
    assert [(row["concept"], row["concept_given_entity"]) for row in shown["concepts"]] == [("fruit", 1)]


def test_kb_build_keeps_as_many_concepts_as_asked(done):
    assert [row["concept"] for row in json.loads(output(done["show_narrow"]))["concepts"]] == ["fruit"]


def test_conceptualize_gives_each_texts_entities(done):
    plain, empty, vague = (row["entities"] for row in json_lines(done["conceptualize"]))
    assert [(row["text"], row["concept"], row["entropy"]) for row in plain] == [
        ("Nimbus Mini", "speaker", 0),
        ("quince", "fruit", 0),
    ]
    assert empty == []
    assert {row["concept"] for row in vague[0]["candidates"]} == {"phone", "fruit"}
    assert vague[0]["entropy"] > 0


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("unknown_term", "'basalt' is not an entity"),
        ("unknown_label", "no label 'legal'"),
        ("no_labels", "Use embed"),
        ("damaged", "model.keras is damaged"),
    ],
)
def test_a_request_that_cannot_be_met_ends_in_one_line(done, name, wanted):
    assert_refused(done[name], wanted)


@pytest.mark.parametrize(
    ("labels", "flags", "wanted"),
    [
        ("a" * 20, [], ["only one class", "'a'"]),
        ("ab" * 10 + "c", [], ["only one example", "'c'"]),
        ("ab" * 10, ["--test_data=test.csv"], ["labels that training lacks", "'legal'"]),
        ("ab" * 10, ["--test_data=absent.csv"], ["absent.csv"]),
        ("ab" * 10, ["--epochs=many"], ["--epochs"]),
        ("ab" * 10, ["--recipe=acurate"], ["--recipe", "'acurate'"]),
        ("ab" * 10, ["--recipe=small", "--encoder=roberta"], ["small has no encoder", "--encoder"]),
    ],
)
def test_train_refuses_bad_data_in_one_line_and_writes_nothing(tmp_path, labels, flags, wanted):
    write_csv(tmp_path / "train.csv", zip(TEXTS, labels, strict=False))
    write_csv(tmp_path / "test.csv", [(TEXTS[-1], "a"), (TEXTS[-2], "legal")])
    assert_refused(run_command("train", "--data=train.csv", *flags, *OFFLINE_FLAGS, cwd=tmp_path, check=False), *wanted)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["test.csv", "train.csv"]


def test_a_missing_run_is_named(tmp_path):
    assert_refused(run_command("predict", "--run=absent", "a text", cwd=tmp_path, check=False), "absent is not a run")


def test_an_existing_run_is_not_overwritten(classifier_run, tmp_path):
    run = shutil.copytree(classifier_run, tmp_path / "run")
    refused = run_command("train", f"--data={TICKETS}", f"--out={run}", *OFFLINE_FLAGS, check=False)
    assert_refused(refused, "already holds a finished run", "--overwrite")
    assert (run / "model.keras").read_bytes() == (classifier_run / "model.keras").read_bytes()


def test_tensorboard_has_curves_hyperparameters_the_confusion_matrix_and_the_projector(classifier):
    logs = classifier.run / "logs"
    events = EventAccumulator(str(logs), tensor_size_guidance={"scalars": 0}).Reload()
    for tag in ("train/loss", "dev/loss", "dev/accuracy"):
        steps = [event.step for event in events.Tensors(tag)]
        assert steps == list(range(1, max(len(steps), 4) + 1))
    for tag, part in (("test/accuracy", "test"), ("report/dev_accuracy", "dev")):
        (accuracy,) = events.Tensors(tag)
        assert make_ndarray(accuracy.tensor_proto) == pytest.approx(classifier.metrics[part]["accuracy"])
    content = events.PluginTagToContent("hparams")[hparams_metadata.SESSION_START_INFO_TAG]
    settings = hparams_metadata.parse_session_start_info_plugin_data(content).hparams
    assert settings["setting/batch_size"].number_value == classifier.config["settings"]["batch_size"]
    assert events.Tensors("test/confusion_matrix")[0].tensor_proto.string_val[-1].startswith(b"\x89PNG")
    paths = dict(re.findall(r'(\w+)_path: "(.+)"', (logs / "projector_config.pbtxt").read_text()))
    assert sorted((logs / paths["metadata"]).read_text().split()) == sorted(
        ["phone", "speaker", "printer", "router", "subscription"]
    )
    assert np.loadtxt(logs / paths["tensor"]).any(axis=1).tolist() == [True] * 5


# Two folds of the plain CNN, which starts faster than CCRCNN and is kept and resumed in the same way.
TRAINING = [f"--data={TICKETS}", "--kb=none", "--vectors=none", "--folds=2", "--epochs=8", "--filters=16"]


@pytest.fixture(scope="module")
def unbroken(folder):
    run = folder / "unbroken"
    return run_command("train", *TRAINING, f"--out={run}"), run


def test_folds_report_each_fold_and_their_mean(unbroken):
    finished, run = unbroken
    metrics = json.loads((run / "metrics.json").read_text())
    assert [(fold["fold"], fold["test"]["examples"]) for fold in metrics["folds"]] == [(0, 100), (1, 100)]
    scores = [fold["test"]["macro_f1"] for fold in metrics["folds"]]
    assert scores[0] != scores[1]
    assert metrics["test"]["macro_f1"] == pytest.approx(np.mean(scores))
    assert metrics["test_std"]["macro_f1"] == pytest.approx(np.std(scores, ddof=1))
    assert f"mean of 2 trials: accuracy {metrics['test']['accuracy']:.4f} ±" in output(finished)
    assert "Epoch 1 of 8" in finished.stderr
    assert "Epoch" not in finished.stdout


def test_training_resumes_after_a_kill_and_a_full_disk_and_ends_as_an_unbroken_run(unbroken, tmp_path):
    run = tmp_path / "run"
    arguments = [*TRAINING, f"--out={run}"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command_line("train", *arguments), env=user_environment(), **pipes) as process:
        try:
            progress = "".join(itertools.takewhile(lambda line: not line.startswith("Epoch 2 of"), process.stderr))
        finally:
            process.kill()
    assert "Epoch 1 of" in progress, progress
    assert process.returncode == -signal.SIGKILL, progress
    assert_refused(run_command("predict", f"--run={run}", "a text", check=False), "not finished")

    small_files = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    full = run_command("train", *arguments, preexec_fn=small_files, check=False)
    assert full.returncode == 1
    assert full.stderr.splitlines()[-1].startswith("Error: The disk is full")
    assert "Traceback" not in full.stderr

    resumed = run_command("train", *arguments)
    assert re.search(r"Resuming after epoch [2-7]\.", resumed.stderr)
    found, expected = (tcv_keras.load(each) for each in (run, unbroken[1]))
    assert all(found.metrics[part] == expected.metrics[part] for part in ("test", "dev", "folds", "data"))
    for weights in zip(found.keras_model.get_weights(), expected.keras_model.get_weights(), strict=True):
        assert_array_equal(*weights)
    assert sorted(path.name for path in run.iterdir()) == sorted(path.name for path in unbroken[1].iterdir())
