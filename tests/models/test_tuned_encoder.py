"""The default classifier, on a tiny encoder: what it learns from, its budget, its exports, and when it is chosen."""

import collections
import functools

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from bare_training import LABELS, TEXTS, accuracy, outcome_of, outputs, plan_for, train
from numpy.testing import assert_allclose, assert_array_equal

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import Split, split_dataset
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.export import shrinking
from tcv_keras.export.four_bits import Layer, rounded
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.class_scores import ClassCosines
from tcv_keras.plan.defaults import LARGE_ENCODER
from tcv_keras.report.baseline import score_baseline
from tcv_keras.runs.run import Run
from tcv_keras.training import schedule
from tcv_keras.training.batches import Feed
from tcv_keras.training.encoder.negations import negated_phrases
from tcv_keras.training.progress import TrainingProgress

ASKED = ["My Vellix is not working.", "", "The cartrige is emty", "“Naïve” — 東京 🙂", "word " * 300, *TEXTS[:20]]


@pytest.fixture(scope="module")
def model(encoder_run):
    return tcv_keras.load(encoder_run)


def from_file(path, texts):
    runner = Interpreter(str(path)).get_signature_runner()
    return np.concatenate([runner(text=np.frombuffer(text.encode(), np.uint8))["probabilities"] for text in texts])


def test_it_learns_and_explains_by_concepts(model):
    assert model.metrics["test"]["accuracy"] >= 0.7
    (answer,) = model.explain("Vellix is not working")  # In no ticket.
    assert (answer["label"], answer["explanation"]["concepts"][0]["concept"]) == ("printing", "printer")


def test_only_the_last_blocks_are_tuned_and_the_revision_is_recorded(model, tiny):
    checkpoint = Checkpoint(tiny["encoder"])
    before, after = checkpoint.transformer(), model.keras_model.encoder.transformer
    before.round_to_float16()
    assert_array_equal(after.piece_table, before.piece_table)
    moved = [
        not np.array_equal(a.query.kernel, b.query.kernel) for a, b in zip(after.blocks, before.blocks, strict=True)
    ]
    assert moved == [False, True]
    assert model.config["checksums"]["encoder"] == checkpoint.revision


def test_development_rows_are_scored_before_they_are_learned(model):
    dev = Run(model.run).dev()
    assert len(dev) == model.metrics["dev"]["examples"] == round(0.2 * (200 - model.metrics["rows"]["test"]))
    now = accuracy(model.keras_model, dev.texts, [label for (label,) in dev.labels])
    assert now > model.metrics["dev"]["accuracy"]


def test_late_rows_stay_out_of_the_first_half_and_then_catch_up():
    feed = Feed([{"ids": np.array([row])} for row in range(10)], np.zeros((10, 2)), np.ones(10), late=3)

    def order_from(first):
        return [row for rows, _, _ in feed.shuffled(4, seed=0, epochs=4, first=first) for row in rows["ids"][:, 0]]

    order = order_from(0)
    assert max(order[:20]) == 6
    assert collections.Counter(order) == dict.fromkeys(range(10), 4)
    assert order_from(3) == order[30:]


def test_a_class_starts_at_its_centroid_moved_towards_its_name():
    layer = ClassCosines(2, 3, scale=10)
    # The centre is 0, the centroids are ±x, and the centred names are ±y.
    layer.start_from(
        np.float32([[2, 0, 0], [-1, 0, 0]]), np.eye(2, dtype="f"), np.float32([[0, 1, 1], [0, -1, 1]]), False
    )
    assert_allclose(layer.class_vectors, np.array([[1, 0.4, 0], [-1, -0.4, 0]]) / 1.16**0.5, atol=1e-6)
    assert_allclose(layer(np.float32([[0, 3, 4]])), [[2.4 / 1.16**0.5, -2.4 / 1.16**0.5]], atol=1e-5)


def test_a_slip_gets_the_answer_of_the_word_that_was_meant(model):
    keras_model = model.keras_model
    network = keras_model.scores(
        keras_model.conceptualizer.read(tf.constant(["not workng", "not working", "not qqq"]))
    )[0][0]
    assert_allclose(network[0], network[1], atol=1e-5)
    assert not np.allclose(network[2], network[1], atol=0.01)


def test_a_text_gets_the_same_answer_alone_and_in_a_batch_and_a_cut_one_is_reported(model, caplog):
    together = [answer["probability"] for answer in model.predict(ASKED[:6])]
    assert "only part of 1 of the texts" in caplog.text
    assert_allclose([model.predict(text)[0]["probability"] for text in ASKED[:6]], together, atol=1e-4)
    caplog.clear()
    model.predict("q" * 90 + " " + "z" * 90)  # Two tokens, but more pieces than the encoder has room for.
    assert "only part of 1 of the texts" in caplog.text


@pytest.fixture(scope="module")
def whole_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("tflite") / "model.tflite"
    model.export(path)
    return path


def test_it_exports_as_one_tflite_file_from_bytes(model, whole_file):
    assert_allclose(from_file(whole_file, ASKED), outputs(model.keras_model, ASKED), atol=0.05)


def test_a_budget_first_takes_bits_from_the_encoder(model, whole_file, tmp_path, monkeypatch):
    def four_bit_tensors(path):
        tensors = flatbuffer_utils.read_model(str(path)).subgraphs[0].tensors
        return sum(tensor.type == schema.TensorType.INT4 for tensor in tensors)

    monkeypatch.setattr(shrinking, "_STEPS", shrinking._STEPS[1:])
    result = model.export(tmp_path / "narrow.tflite", max_size_mb=(whole_file.stat().st_size - 100) / 1e6)
    assert not result["pruning"]["without_encoder"] and result["agreement"] > 0.9
    assert four_bit_tensors(tmp_path / "narrow.tflite") > four_bit_tensors(whole_file) == 0


def test_a_weight_makes_up_for_the_rounding_of_another_that_meets_the_same_input():
    kernel, inputs = np.float32([[7.0], [0.4], [0.4]]), np.float32([[1, 0, 0], [0, 1, 1]])
    codes, steps = rounded(Layer(kernel, inputs.T @ inputs))
    assert_allclose(inputs @ codes * steps, [[7], [1]])  # Rounding each weight alone would give 0 in place of 0.8.


def test_a_run_keeps_its_encoder_at_half_the_size_and_loses_nothing(model):
    transformer = model.keras_model.encoder.transformer
    saved = tf.train.load_checkpoint(str(model.run / "saved_model/1/variables/variables"))
    (halves,) = (name for name, dtype in saved.get_variable_to_dtype_map().items() if dtype == tf.float16)
    whole = np.concatenate([each.numpy().ravel() for each in (*transformer.kernels, transformer.piece_table)])
    assert_array_equal(saved.get_tensor(halves), whole)


def test_a_size_too_small_for_the_encoder_falls_back_to_the_linear_model(model, whole_file, tmp_path, monkeypatch):
    whole = whole_file.read_bytes()
    monkeypatch.setattr(shrinking, "_least_bytes", lambda own: len(whole) * bool(own.encoder))  # A tiny encoder fits.
    cost = model.export(tmp_path / "light.tflite", max_size_mb=0.95 * len(whole) / 1e6)["pruning"]
    assert cost["without_encoder"]
    assert cost["dev_accuracy_before"] == model.metrics["dev"]["accuracy"]
    assert 0.5 < cost["dev_accuracy_without_encoder"] < 1
    assert "dev_accuracy_after" not in cost, "The model has learned the development texts."
    assert np.mean(np.array(model.labels)[from_file(tmp_path / "light.tflite", TEXTS).argmax(1)] == LABELS) > 0.9


def test_only_sentiment_classes_get_negated_phrases_and_each_has_a_plain_twin():
    phrases = negated_phrases(["Negative", "Positive"], 10_000)
    label_of = dict(zip(phrases.texts, phrases.labels, strict=True))
    assert label_of["never tedious"] == label_of["very pleasant"] == ("Positive",)
    assert label_of["always tedious"] == label_of["not pleasant"] == ("Negative",)
    assert len(negated_phrases(["neg", "pos"], 400)) == 40
    for labels in (["billing", "network"], ["negative", "neutral", "positive"]):
        assert len(negated_phrases(labels, 400)) == 0


def test_several_labels_a_text_train(tiny):
    texts = [*TEXTS, *(f"Urgent! {text}" for text in TEXTS)]
    labels = [*([label] for label in LABELS), *([label, "urgent"] for label in LABELS)]
    model, _ = train(texts, labels, **tiny | {"kb": "none", "epochs": 2})
    given = [set(np.array(model.labels)[row >= 0.5]) for row in outputs(model, texts)]
    is_right = np.array([found == set(wanted) for found, wanted in zip(given, labels, strict=True)])
    assert min(is_right.reshape(2, -1).mean(axis=1)) > 0.75


def test_training_resumes_after_the_development_rows_have_joined(tiny, tmp_path):
    dataset = dataset_from_lists(TEXTS, LABELS)
    plan = plan_for(**tiny, epochs=3, ngrams=False, typos=False)
    start = functools.partial(train_model, plan, split_dataset(dataset), load_knowledge_base("none"))

    def interrupt(epoch, *_):
        if epoch == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        start(TrainingProgress(tmp_path, interrupt))
    resumed, unbroken = start(TrainingProgress(tmp_path)), start(TrainingProgress())
    assert_allclose(resumed.dev_answers["probabilities"], unbroken.dev_answers["probabilities"], atol=1e-5)
    assert_allclose(outputs(resumed.model, TEXTS[:20]), outputs(unbroken.model, TEXTS[:20]), atol=1e-3)


def test_a_budget_that_is_spent_still_gives_a_working_model(tiny, caplog):
    caplog.set_level("INFO")
    outcome = outcome_of(**tiny | {"kb": "none", "time_budget": 0.001})
    assert len(outcome.history) == 1
    assert not outcome.has_learned_dev  # They are then learned with the test rows, in the last pass.
    assert "--time_budget ended training after 1 of" in caplog.text
    assert accuracy(outcome.model, TEXTS, LABELS) > 0.7


@pytest.mark.parametrize(("budget", "taken"), [(0, 100), (1000, 100), (210, 21)])
def test_the_pace_follows_the_steps_or_the_clock_whichever_is_ahead(monkeypatch, caplog, budget, taken):
    caplog.set_level("INFO")
    clock = iter(range(10, 2000, 10))
    monkeypatch.setattr(schedule, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with schedule.Pace(100, 0, budget, started=0) as going:
        steps = 0
        while not going.is_over:
            going.advance()
            steps += 1
    assert steps == taken
    assert "of training is left" in caplog.text


@pytest.mark.parametrize(
    ("rows", "characters", "settings", "expected"),
    [
        (400, 60, {}, ("encoder", 4)),
        (10_000, 110, {}, ("encoder", 2)),
        (80_000, 45, {}, ("encoder", 1)),
        (400, 1300, {}, ("encoder", 4)),
        (10_000, 700, {}, ("ccrcnn", 4)),
        (25_000, 1300, {}, ("tcv", 20)),
        (400, 60, {"vectors": "none"}, ("ccrcnn", 29)),
        (400, 60, {"vectors": "glove.txt"}, ("ccrcnn", 29)),
        (400, 60, {"tune_vectors": True}, ("ccrcnn", 29)),
        (400, 60, {"encoder": "mine", "add_concepts": False}, ("encoder", 4)),
        (400, 60, {"encoder": "none"}, ("ccrcnn", 29)),
    ],
)
def test_the_work_follows_from_the_size_of_the_data(rows, characters, settings, expected):
    data = Examples(["x" * characters] * rows, [("a",)] * rows)
    plan = plan_for(data, **settings)
    assert (plan.family.name, plan.settings.epochs) == expected
    if plan.family.name != "encoder":
        assert plan.values == plan_for(data, "small", **settings).values


@pytest.mark.parametrize("rows", [400, 10_000])
def test_accurate_is_the_default_with_a_larger_encoder(rows):
    data = Examples(["x" * 60] * rows, [("a",)] * rows)
    assert plan_for(data, "accurate").values == plan_for(data, encoder=LARGE_ENCODER).values
    assert plan_for(data, "accurate", encoder="None").values == plan_for(data, "small").values


def test_the_baseline_reads_unspaced_text_and_typos():
    rows = {"今天天气怎么样": "weather", "明天天气好吗": "weather", "播放一首歌曲": "music", "我想听歌曲": "music"}
    rows |= {"forecast please": "weather", "playlist please": "music"}
    tests = {"后天天气如何": "weather", "来点歌曲吧": "music", "forcast": "weather", "playlst": "music"}
    seen, unseen = (Examples(list(part), [(label,) for label in part.values()]) for part in (rows, tests))
    assert score_baseline(Split(seen, seen, unseen), ["music", "weather"])["accuracy"] == 1
