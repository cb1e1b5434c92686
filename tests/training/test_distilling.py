"""Learning from a teacher: its lessons, the altered texts, and the rule that it never sees the test texts."""

import dataclasses

import keras
import numpy as np
import pytest
from bare_training import TEXTS, plan_for, plan_of
from conftest import OFFLINE, PRODUCTS, TICKETS
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import split_dataset
from tcv_keras.encoders.vector_files import write_word2vec
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs import trial
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.plan.planner import Plan
from tcv_keras.runs.run import Run
from tcv_keras.scoring.task import classes_of
from tcv_keras.training.classifying import as_sure_as
from tcv_keras.training.distilling import Augmenter, TeacherAnswers, teach
from tcv_keras.training.encoder.tuning import train
from tcv_keras.training.progress import TrainingProgress


class Retrained(Exception):
    pass


def refuse(plan, split, knowledge, progress):
    raise Retrained(plan, split, knowledge)


@pytest.fixture(scope="module")
def knowledge():
    return load_knowledge_base(str(PRODUCTS))


def fold(number):
    return split_dataset(Source(TICKETS).read(), number)


def test_a_labelled_row_is_half_truth_and_half_teacher():
    lessons = TeacherAnswers(Examples(["a", "b"]), np.array([[0.6, 0.4], [0.1, 0.9]]))
    assert_allclose(lessons.targets(np.array([[0, 1]])), [[0.3, 0.7], [0.1, 0.9]])


def test_an_entity_is_swapped_for_a_sibling_under_its_concept(knowledge):
    phones = {line.split(",")[0] for line in PRODUCTS.read_text().splitlines() if line.endswith(",phone")}
    augmenter, phone = Augmenter(knowledge, [""], 0), knowledge.concept_names.index("phone")
    swapped = {augmenter.swap("My Quillon broke.", "quillon", phone) for _ in range(200)}
    assert swapped == {f"My {name} broke." for name in phones - {"Quillon"}}


def test_lessons_cover_training_texts_copies_and_unlabelled_texts_but_no_held_out_one(
    classifier_run, knowledge, tmp_path
):
    split, file = fold(0), tmp_path / "more.txt"
    held_out = [split.test.texts[0], split.test.texts[1].upper(), split.dev.texts[0]]
    file.write_text("\n".join([*held_out, "My Vellix is not working."]), encoding="utf-8")
    source, plan = Source(TICKETS), plan_for(teacher=classifier_run, unlabelled=file)
    teacher = tcv_keras.load(classifier_run).keras_model
    lessons = teach(teacher, split_for(source, source.read(), plan), knowledge, copies=1, seed=0)
    texts, count = lessons.examples.texts, len(split.train)
    assert texts[:count] == split.train.texts
    assert np.mean(np.array(texts[count:-1]) != texts[:count]) > 0.5
    assert texts[2 * count :] == ["My Vellix is not working."]
    assert teacher.labels[lessons.answers[-1].argmax()] == "printing"


def test_a_teacher_that_saw_the_test_fold_is_trained_again_without_it(classifier_run, knowledge, monkeypatch):
    monkeypatch.setattr(trial, "train_model", refuse)
    with pytest.raises(Retrained) as asked:
        train_model(plan_for(teacher=classifier_run), fold(1), load_knowledge_base("none"))
    plan, split, own_knowledge = asked.value.args
    assert plan == Plan.from_config(Run(classifier_run).config, "classes")
    assert split == dataclasses.replace(fold(1), dev_is_cut=False)  # It must not learn the development rows either.
    assert own_knowledge.concept_names == knowledge.concept_names


def test_the_unlabelled_file_is_read_by_the_training_files_text_column(classifier_run, tmp_path):
    source, file = Source(TICKETS), tmp_path / "more.csv"
    file.write_text("reply,ask\nWe will send you a new one.,My Vellix is not working.\n")
    dataset = dataclasses.replace(source.read(), columns={"text": "ask"})
    split = split_for(source, dataset, plan_for(teacher=classifier_run, unlabelled=file))
    assert split.unlabelled == [("My Vellix is not working.",)]


def test_a_student_gets_its_teachers_list_unless_it_is_given_another(classifier_run):
    plans = (plan_of(Source(TICKETS), teacher=classifier_run, **given) for given in ({}, {"kb": "none"}))
    assert [plan.knowledge.kb for plan in plans] == ["examples/products.csv", "none"]


def test_a_teacher_of_another_task_is_refused(pair_run, knowledge):
    with pytest.raises(tcv_keras.InputError, match=r"other labels.*scores of pairs"):
        train_model(plan_for(teacher=pair_run), fold(0), knowledge)


def test_a_student_without_the_knowledge_base_learns_products_from_its_teacher(classifier_run, tmp_path):
    unseen = {"Zephra": "phones", "Vellix": "printing"}
    assert not any(name in text for name in unseen for text in TEXTS)
    questions, file = [f"My {name} is not working." for name in unseen], tmp_path / "more.txt"
    file.write_text("".join(f"{name} {end}\n" for name in unseen for end in ("broke", "is dead", "fails") * 4))
    settings = OFFLINE | {"kb": "none", "teacher": classifier_run, "unlabelled": file, "augmentations": 0}
    student = tcv_keras.fit(TICKETS, out=tmp_path / "run", epochs=10, learning_rate=0.005, filters=16, **settings)
    assert [answer["label"] for answer in student.predict(questions)] == list(unseen.values())
    assert_exported_and_reported(student, [*questions, ""])


def test_a_model_of_few_common_words_keeps_those_of_its_texts_and_lists_even_after_an_update(tmp_path, no_exports):
    common, public = ["kettle", "saddle", "harpoon", "the", "vellix"], tmp_path / "hearst_counts.tsv"
    write_word2vec(tmp_path / "vectors.txt", common, np.eye(5, dtype=np.float32))
    public.write_text("".join(f"{word}\tmatter\t5\n" for word in ("kettle", "harpoon", "halberd")))
    settings = {"kb": f"{public},{PRODUCTS}", "vectors": tmp_path / "vectors.txt", "common_words": 1, "epochs": 1}
    model = tcv_keras.fit(TICKETS, out=tmp_path / "run", **settings)
    for each in (model, model.update(kb=settings["kb"], out=tmp_path / "updated")):
        words = set(each.keras_model.conceptualizer.knowledge().words)
        assert words & {*common, "halberd"} == {"kettle", "the", "vellix"}


def test_a_factor_makes_logits_as_sure_as_others():
    logits = np.array([[2.0, -1.0], [0.5, 1.0]])
    assert [as_sure_as(logits, 4 * logits, several) for several in (False, True)] == pytest.approx([0.25] * 2, abs=1e-3)


def test_the_default_student_answers_its_development_rows_before_any_lesson(tiny):
    split, knowledge, unseen = fold(0), load_knowledge_base("none"), "Zephra"
    plan = plan_for(recipe="default", **tiny | {"encoder_rate": 1e-2}, kb="none", teacher="any", epochs=2, ngrams=False)
    texts = [f"{unseen} {end} {number}" for end in ("broke", "is dead", "fails") for number in range(70)]
    labels = classes_of(split).labels
    answers = np.tile(np.where(np.array(labels) == "network", 0.6, 0.1), (len(split.train) + len(texts), 1))
    outcomes = []
    for taught in (None, TeacherAnswers(Examples([*split.train.texts, *texts]), answers, texts)):
        keras.utils.set_random_seed(0)
        outcomes.append(train(plan, split, knowledge, TrainingProgress(), taught))
    assert_allclose(*(each.dev_answers["probabilities"] for each in outcomes))
    before, after = (Predictor(each.model).outputs([f"{unseen} is dead 99"])[0] for each in outcomes)
    assert labels[after.argmax()] == "network" != labels[before.argmax()]
