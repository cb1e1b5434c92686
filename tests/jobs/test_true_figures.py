"""No score is of texts that the model has learned, and the model that ships has learned them all."""

import json

import numpy as np
import pytest
from bare_training import LABELS, ROWS, TEXTS, accuracy, plan_for
from conftest import OFFLINE, PRODUCTS, TICKETS

import tcv_keras
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import Split, split_dataset
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source, prepare
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.plan.options import Options
from tcv_keras.report.baseline import score_baseline
from tcv_keras.report.coverage import measure_coverage
from tcv_keras.runs.run import Run


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"folds": 3, "fold": 2}, {"train_size": 100}])
@pytest.mark.parametrize("grows", [True, False])
def test_equal_texts_stay_together(options, grows):
    doubled = dataset_from_lists([*TEXTS, *map(str.upper, TEXTS)], LABELS * 2).train
    split = split_dataset(Dataset("doubled", doubled, grows=grows), dev_share=0.2, **options)
    train, dev, test = (set(part.fingerprints()) for part in (split.train, split.dev, split.test))
    assert not (train & dev or train & test or dev & test)
    assert len(dev) / len(train | dev) == pytest.approx(0.2, abs=0.01)


def test_a_draw_by_class_is_all_that_a_model_gets_and_its_seed_fixes_it():
    dataset = Dataset("benchmark", ROWS.take(range(140)), ROWS.take(range(140, 170)), ROWS.take(range(170, 200)))
    splits = [split_dataset(dataset, seed=seed, per_class=6) for seed in (0, 0, 1)]
    first, again, other = (split.train.joined(split.dev) for split in splits)
    assert sorted(first.labels) == sorted(6 * list(set(ROWS.labels)))
    assert set(first.texts) <= set(dataset.train.texts)
    assert first == again and set(first.texts) != set(other.texts)
    assert splits[0].test == splits[2].test == dataset.test
    several = dataset_from_lists(TEXTS, [[label, "urgent"] for label in LABELS])
    with pytest.raises(tcv_keras.InputError, match="one label for each text"):
        split_dataset(several, per_class=6)


@pytest.mark.parametrize(
    ("dataset", "options", "expected"),
    [
        (Dataset("own", ROWS, grows=True), {}, True),
        (Dataset("own", ROWS, grows=True), {"folds": 5}, True),
        (Dataset("own", ROWS, grows=True), {"train_size": 50}, False),
        (Dataset("own", ROWS, grows=True), {"per_class": 10}, False),
        (Dataset("with a test file", ROWS, test=ROWS, grows=True), {}, False),
        (Dataset("benchmark", ROWS), {}, False),
    ],
)
def test_only_rows_of_the_users_own_file_are_learned_after_they_are_scored(dataset, options, expected):
    assert split_dataset(dataset, **options).learns_test == expected


@pytest.mark.parametrize("kind", ["default", "small", "tcv"])
def test_the_model_that_ships_learns_what_only_the_test_rows_teach(kind, tiny):
    news = Examples([f"The blorp of flimflam {word}" for word in ("one", "two", "six", "ten")] * 3, [("audio",)] * 12)
    split = Split(ROWS.take(range(40, 200)), ROWS.take(range(40)), news, dev_is_cut=True, learns_test=True)
    settings = (
        OFFLINE
        | {"default": tiny | {"encoder_rate": 1e-2}, "small": {"epochs": 6}, "tcv": {"model": "tcv", "dimensions": 16}}[
            kind
        ]
    )
    outcome = train_model(plan_for(**settings), split, load_knowledge_base(settings["kb"]))
    assert "blorp" not in outcome.model.conceptualizer.knowledge().words
    audio = outcome.model.labels.index("audio")
    before = outcome.model(np.array(news.texts[:4], object)).numpy()[:, audio]
    shipped = outcome.learn_rest()
    assert (shipped(np.array(news.texts[:4], object)).numpy()[:, audio] > np.maximum(before, 0.5)).all()
    assert accuracy(shipped, TEXTS, LABELS) > 0.85


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run", "pair_run"])
def test_a_run_keeps_the_answers_that_its_scores_come_from(run, request):
    model = tcv_keras.load(request.getfixturevalue(run))
    held_out, task = Run(model.run).held_out(Predictor(model.keras_model)), model.keras_model.task
    assert held_out.is_learned.all()
    assert np.isin(list(held_out.examples.fingerprints()), Run(model.run).seen()).all()
    assert model.metrics["learned_rows"] == sum(model.metrics["rows"].values())
    for name, part in (("test", held_out.where(held_out.is_test)), ("dev", held_out.where(~held_out.is_test))):
        found = task.metrics(task.truth(part.examples), part.outputs)[task.main_metric]
        assert found == pytest.approx(model.metrics[name][task.main_metric], abs=1e-4)


def test_evaluate_scores_only_what_the_model_has_not_learned(classifier_run):
    model, new = tcv_keras.load(classifier_run), ["My Vellix broke down", "My Zephra broke down"]
    mixed = model.evaluate([*map(str.upper, TEXTS), *new], [*LABELS, "printing", "billing"])
    assert (mixed["accuracy"], mixed["examples"], mixed["left_out"]) == (0.5, 2, len(TEXTS))
    assert (mixed["all_rows"]["examples"], mixed["all_rows"]["accuracy"] > 0.9) == (len(TEXTS) + 2, True)
    assert model.evaluate([f"#17: {TEXTS[0]}", *new], [LABELS[0], "printing", "billing"])["left_out"] == 1
    own, tested = model.evaluate(TICKETS), model.metrics["test"]
    assert (own["accuracy"], own["left_out"]) == (tested["accuracy"], len(TEXTS) - tested["examples"])
    with pytest.raises(tcv_keras.InputError, match="has learned all 200"):
        model.evaluate(TICKETS, threshold=0.5)


def test_test_rows_that_training_has_too_are_left_out(tmp_path):
    (tmp_path / "test.csv").write_text(f"text,label\n{TEXTS[0].replace(',', '')},{LABELS[0]}\nA new text,billing\n")
    dataset, _ = prepare(Source(TICKETS, test_data=tmp_path / "test.csv"), Options.of("small", language="en"))
    assert list(dataset.test.texts) == ["A new text"]
    with pytest.raises(tcv_keras.InputError, match="Every test text"):
        prepare(Source(TICKETS, test_data=TICKETS), Options.of("small"))


def test_a_class_without_training_rows_leaves_the_baseline_alone():
    split, labels = split_dataset(Dataset("tickets", ROWS), folds=2), sorted(set(LABELS))
    assert score_baseline(split, [*labels, "unused"])["accuracy"] == score_baseline(split, labels)["accuracy"] > 0.5


def test_the_coverage_of_the_users_list_stands_apart(tmp_path):
    (tmp_path / "hearst_counts.csv").write_text("instance,concept,count\ninvoice,document,3\nrefund,payment,2\n")
    knowledge = load_knowledge_base(f"{tmp_path / 'hearst_counts.csv'},{PRODUCTS}")
    coverage = measure_coverage(["An invoice", "A refund", "My invoice", "My Vellix"], knowledge, None)
    assert (coverage.text_share, coverage.own_text_share) == (1, 0.25)


@pytest.mark.usefixtures("no_exports")
def test_class_names_alone_are_scored_over_several_seeds(tiny, tmp_path):
    settings = {"encoder": tiny["encoder"], "kb": "none", "seeds": 2, "concept_width": 8}
    model = tcv_keras.fit(classes=sorted(set(LABELS)), test_data=TICKETS, out=tmp_path, **settings)
    assert [sorted(trial) for trial in model.metrics["folds"]] == [["baseline", "fold", "seed", "test"]] * 2
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["examples"] == len(TEXTS)


def test_the_name_of_a_file_is_not_taken_for_a_text(classifier_run):
    model = tcv_keras.load(classifier_run)
    for name in (str(TICKETS), "inbx.XLSX"):
        with pytest.raises(tcv_keras.InputError, match="looks like a file"):
            model.predict(name)
    assert len(model.predict("See the attached invoice.csv")) == len(model.predict(["inbox.csv"])) == 1
