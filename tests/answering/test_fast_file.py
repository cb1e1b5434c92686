"""A run answers from its own TFLite file, which is the one that was scored and the one that is exported."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from conftest import OFFLINE, TICKETS, assert_refused, read_tickets, run_command, write_empty_saved_model
from exporting import AWKWARD
from numpy.testing import assert_allclose, assert_array_equal

import tcv_keras
from tcv_keras.export import run_files
from tcv_keras.export.checking import Tolerance
from tcv_keras.export.edge import EdgeModel
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.runs.run import FAST_FILE, Run

TEXTS, LABELS = read_tickets()
MIXED = [*AWKWARD, *TEXTS[:60], *(" ".join(TEXTS[at : 2 * at]) for at in range(3, 12)), "\n".join(TEXTS[:9])]
WITHOUT_TENSORFLOW = (
    "import sys; sys.modules.update(tensorflow=None, keras=None); from tcv_keras.__main__ import main; main()"
)


def without_tensorflow(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TENSORFLOW, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["encoder_run", "classifier_run"])
def run(request):
    return request.getfixturevalue(request.param)


def test_everyday_commands_need_no_tensorflow(run, tmp_path):
    new = tmp_path / "new.csv"
    new.write_text(
        "text,label\n"
        + "".join(f"{text.split(',')[0]} once more,{label}\n" for text, label in zip(TEXTS[:9], LABELS, strict=False))
        + "A broken thing,\n"
    )
    answer = json.loads(without_tensorflow("predict", f"--run={run}", "--min_precision=0.3", TEXTS[0]))
    assert answer == tcv_keras.load(run).predict(TEXTS[0], min_precision=0.3)[0]
    assert (
        json.loads(without_tensorflow("evaluate", f"--run={run}", f"--data={new}", "--threshold=0"))["all_rows"][
            "examples"
        ]
        == 9
    )
    assert (
        json.loads(without_tensorflow("review", f"--run={run}", f"--data={new}", f"--out={tmp_path}/r.csv"))[
            "texts_to_label"
        ]
        == 1
    )
    for form in ("--format=tflite", "--format=web"):
        exported = without_tensorflow("export", f"--run={run}", form, "--threshold=0.6", f"--out={tmp_path / form[9:]}")
        assert (json.loads(exported)["agreement"], json.loads(exported)["largest_difference"]) == (1, 0)


def test_an_answer_does_not_depend_on_its_batch_or_on_the_threads(run, monkeypatch):
    model = tcv_keras.load(run)
    alone = np.concatenate([model.predict_proba([text]) for text in MIXED])
    for threads, order in (("1", np.arange(len(MIXED))), ("4", np.random.default_rng(0).permutation(len(MIXED)))):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert_array_equal(model.predict_proba([MIXED[at] for at in order]), alone[order])
    assert model.predict(MIXED) == [answer for text in MIXED for answer in model.predict([text])]


@pytest.mark.parametrize("declining", [{}, {"threshold": "0.7,billing=0.999"}, {"min_precision": 0.3}], ids=str)
@pytest.mark.parametrize("portable", [False, True])
def test_the_default_export_gives_the_runs_answers_to_the_last_digit(run, declining, portable, tmp_path):
    model, texts = tcv_keras.load(run), [text for text in MIXED if "<" not in text]
    model.export(tmp_path / "model.tflite", portable=portable, **declining)
    assert EdgeModel(tmp_path / "model.tflite").predict(texts) == model.predict(texts, **declining)


def test_the_file_is_near_its_keras_model(encoder_run):
    model = tcv_keras.load(encoder_run)
    differences = np.abs(model.predict_proba(TEXTS) - model.keras_model(np.array(TEXTS, object)).numpy()).max(axis=1)
    assert 0 < differences.mean() < 0.03


def test_the_test_score_is_that_of_the_file(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(run_files, "write_checked", write_empty_saved_model)
    lines = TICKETS.read_text("utf-8").splitlines()
    for name, rows in (("train", lines[1::2]), ("test", lines[2::2])):
        (tmp_path / f"{name}.csv").write_text("\n".join([lines[0], *rows]), "utf-8")
    model = tcv_keras.fit(
        tmp_path / "train.csv", test_data=tmp_path / "test.csv", out=tmp_path / "run", **OFFLINE | tiny
    )
    held_out, file = Run(model.run).held_out(None), EdgeModel(model.run / FAST_FILE)
    test = held_out.where(held_out.is_test)
    assert_allclose([file.run(text)[0] for text in test.examples.texts], test.outputs, rtol=0, atol=1e-6)


def test_only_bytes_that_end_in_255_are_a_batch(encoder_run):
    runner = Interpreter(str(encoder_run / FAST_FILE)).get_signature_runner()

    def probabilities(data):
        return runner(text=np.frombuffer(data, np.uint8))["probabilities"]

    alone = [probabilities(text)[0] for text in (b"no sound", b"", b"my bill")]
    assert_array_equal(probabilities(b"no sound\xff\xffmy bill\xff"), alone)
    assert_array_equal(probabilities(b"no\xffsound"), alone[:1])
    assert_array_equal(probabilities(b"no sound\0\0\0"), alone[:1])


def test_a_loaded_model_outlives_its_folder(encoder_run, tmp_path):
    model = tcv_keras.load(shutil.copytree(encoder_run, tmp_path / "run"))
    shutil.rmtree(model.run)
    for own in (pickle.loads(pickle.dumps(model)), model):
        assert own.predict(TEXTS[:3]) == tcv_keras.load(encoder_run).predict(TEXTS[:3])
        assert_array_equal(own.embed(TEXTS[:3]), tcv_keras.load(encoder_run).embed(TEXTS[:3]))


def test_the_runs_file_is_guarded(encoder_run, tmp_path):
    run = shutil.copytree(encoder_run, tmp_path / "run")
    assert_refused(
        run_command("export", f"--run={run}", f"--out={run / FAST_FILE}", "--overwrite", check=False),
        "Choose another --out",
    )
    whole = (run / FAST_FILE).read_bytes()
    half = len(whole) // 2
    for damaged in (whole[:5000], whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]):
        (run / FAST_FILE).write_bytes(damaged)
        assert_refused(run_command("predict", f"--run={run}", "a text", check=False), FAST_FILE, "damaged")


def test_a_model_that_rounding_would_spoil_answers_with_keras(encoder_run, monkeypatch, caplog):
    monkeypatch.setattr(run_files, "convert", lambda _: Flatbuffer((encoder_run / FAST_FILE).read_bytes()))
    monkeypatch.setattr(run_files, "QUANTISED", Tolerance(1e-9, 1, 1))
    model = tcv_keras.load(encoder_run).keras_model
    assert run_files.shipped_engine(model, Run(encoder_run).dev()).model is model
    assert "answers with TensorFlow" in caplog.text


def test_the_portable_file_needs_no_later_runtime_than_the_manual_names(run, tmp_path):
    """The converter records the runtime that its ops need, and the dense layers that we round need 2.17.0."""
    tcv_keras.load(run).export(tmp_path / "model.tflite", portable=True)
    file = flatbuffer_utils.read_model(str(tmp_path / "model.tflite"))
    (needed,) = (bytes(file.buffers[each.buffer].data) for each in file.metadata if each.name == b"min_runtime_version")
    assert (1, 0) < tuple(map(int, needed.rstrip(b"\0").split(b"."))) <= (2, 17, 0)
    versions = {flatbuffer_utils.opcode_to_name(file, at): code.version for at, code in enumerate(file.operatorCodes)}
    assert versions["FULLY_CONNECTED"] <= 12 and "CUSTOM" not in versions
