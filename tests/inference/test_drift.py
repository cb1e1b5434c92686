"""Groups, changes and the class in the way, on vectors and answers that are made up."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from tcv_keras import InputError
from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.inference import declining, drift, groups
from tcv_keras.inference.verdicts import Judge, Threshold
from tcv_keras.jobs.compare import share_routed
from tcv_keras.scoring.task import Classes

CENTRES = np.random.default_rng(0).normal(size=(21, 32))
TASK = Classes(("a", "b, c", "other"))


def vectors_of(subjects, rng):
    return normalize(CENTRES[subjects] + 0.5 * rng.normal(size=(len(subjects), 32))).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_a_new_subject_is_found_and_more_of_the_same_is_not(seed):
    rng = np.random.default_rng(seed)
    known, same = (vectors_of(rng.integers(20, size=count), rng) for count in (300, 600))
    assert not drift.new_groups(known, same)[1] and not drift.separability(known, same)[1]
    found, has_changed = drift.new_groups(known, np.vstack([vectors_of([20] * 40, rng), same]))
    assert has_changed and found[0].max() < 40
    assert drift.separability(known, vectors_of(rng.integers(8, size=300), rng))[1]


def test_only_a_class_that_grew_much_is_a_change():
    before = np.array([500, 300, 200])
    grown, has_changed = drift.grown_classes(before, np.array([350, 250, 400]))
    assert (grown.tolist(), has_changed) == ([2], True)
    grown, has_changed = drift.grown_classes(before, np.array([4500, 3000, 2500]))
    assert (grown.tolist(), has_changed) == ([2], False)


def test_the_rows_to_label_cover_the_subjects_that_those_taken_leave_out():
    subjects = np.repeat(np.arange(10), 30)
    vectors = vectors_of(subjects, np.random.default_rng(0))
    assert sorted(subjects[groups.covering(vectors, groups.smoothed(vectors), [0, 30, 60], 7)]) == list(range(3, 10))
    assert sorted(groups.covering(vectors[[0] * 9], vectors[[0] * 9], [4], 8)) == [0, 1, 2, 3, 5, 6, 7, 8]


def test_coherence_is_the_mean_cosine_of_the_pairs():
    assert groups.coherence(np.array([[1.0, 0], [1, 0], [0, 1]])) == pytest.approx(1 / 3)


def test_a_concept_names_a_group_only_if_no_single_word_explains_it():
    things = ["kettle", "toaster", "blender"] * 2 + ["lamp", "lamps"] * 3
    entities = [[(name, "light" if "lamp" in name else "appliance")] for name in things]
    namer = groups.Namer([f"My {name} is not working" for name in things], entities)
    kitchen, lamps = namer.describe(range(6)), namer.describe(range(6, 12))
    assert kitchen["concepts"] == ["appliance"] and kitchen["name"].startswith("appliance")
    assert (lamps["concepts"], lamps["entities"]) == ([], ["lamp"])
    assert groups.phrases_of("It doesn't start. No power, 12 volts") == {"start", "power", "no power", "volts"}


def answers(is_checked, count=400):
    """The catch-all class has half of the answers, and needs far higher odds to be right as often."""
    rng = np.random.default_rng(0)
    chosen, odds = rng.choice(3, count, p=[0.25, 0.25, 0.5]), rng.uniform(0.1, 5, count)
    probability, is_right = 1 / (1 + np.exp(-odds)), rng.random(count) < 1 / (1 + np.exp(3.5 * (chosen == 2) - odds))
    outputs = np.where(np.eye(3)[chosen] > 0, probability[:, None], (1 - probability[:, None]) / 2).astype(np.float32)
    texts = ["".join(rng.choice(list("abcdefgh"), 12)) for _ in range(count)]
    examples, marks = Examples(texts, [(TASK.labels[at],) for at in (chosen + ~is_right) % 3]), np.ones(count, bool)
    return HeldOut(examples, outputs, np.ones(count), marks, marks, None, is_checked)


def test_the_class_in_the_way_is_named_with_the_best_precision():
    with pytest.raises(
        InputError,
        match=r"not 0.999. That is from a threshold of 0.\d+, which answers \d+%. The class 'other' is in the",
    ):
        declining.choose_threshold(TASK, answers(False), None, 0.999)
    assert declining.threshold_table(TASK, answers(False))["in_the_way"]["label"] == "other"
    without = answers(False).where(answers(False).outputs.argmax(axis=1) < 2)
    assert declining.class_in_the_way(TASK, without, Threshold(0.0, 0)) is None


def test_on_real_traffic_that_class_gets_its_own_threshold_which_routes_more_at_the_same_precision():
    chosen, traffic = declining.choose_threshold(TASK, answers(True), None, 0.85), answers(True, 20_000)
    assert dict(chosen.by_class)["other"] > chosen.probability
    assert not declining.choose_threshold(TASK, answers(False), None, 0.7).by_class
    given, is_right = declining.given_and_right(TASK, traffic, Threshold.of(chosen.setting, 0, TASK.labels))
    precision, top = is_right[given].mean(), is_right[np.arange(len(traffic)), traffic.outputs.argmax(axis=1)]
    assert precision == pytest.approx(0.85, abs=0.04)
    assert given.any(axis=1).mean() > share_routed(traffic.outputs.max(axis=1), top, precision) + 0.1


def test_a_class_can_have_its_own_threshold():
    threshold = Threshold.of("0.5, B, C = 0.9,other=0.4", 0, TASK.labels)
    assessed = {
        "probabilities": np.array([[0.6, 0.2, 0.2], [0.1, 0.8, 0.1], [0.3, 0.25, 0.45]]),
        "familiarity": np.ones(3),
    }
    assert Judge(TASK)(assessed, threshold)["label"].tolist() == [1, 0, 3]
    for setting in ("0.5,d=0.9", "0,8", "0.5,other", "0.5,other=2", "nan", "other=0.9"):
        with pytest.raises(InputError, match="--threshold"):
            Threshold.of(setting, 0, TASK.labels)


def test_the_share_that_is_routed_at_a_precision():
    sureness, is_right = np.array([0.9, 0.8, 0.8, 0.7, 0.6, 0.0]), np.array([1, 1, 0, 1, 0, 1], bool)
    assert [share_routed(sureness, is_right, each) for each in (1, 0.75, 0.5)] == [1 / 6, 4 / 6, 5 / 6]
