"""report.html, read back as a browser's parser would."""

import csv
import html
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import TICKETS
from made_up_runs import CONFIG, DATA, classified

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.inference.engine import Scored
from tcv_keras.report.charts import threshold_marks
from tcv_keras.report.details import suspects
from tcv_keras.report.highlighting import highlight
from tcv_keras.report.page import write_report
from tcv_keras.scoring.task import Classes
from tcv_keras.text.tokens import normal_forms

pytestmark = pytest.mark.filterwarnings("error")

HISTORY = [
    {"train_loss": 0.9, "dev_loss": 0.8, "dev_accuracy": 0.5},
    {"train_loss": 0.4, "dev_loss": 0.6, "dev_accuracy": 1.0},
]


def entity(text, concept="thing"):
    return {"text": text, "concept": concept, "candidates": [{"concept": concept}]}


def shown(text, *entities, hidden=0):
    return {"text": text, "entities": entities, "hidden_characters": hidden}


@pytest.fixture
def render(tmp_path: Path):
    def render(scores, details, history=(), config=CONFIG):
        write_report(tmp_path / "report.html", config, scores, list(history), details, "runs/my run")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render


def visible(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def table(page, name):
    body = page.partition(f'<table id="{name}"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    return [list(map(visible, re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.S))) for row in body.split("<tr>")[1:]]


def test_scores_stand_beside_the_baseline(render):
    page = render(*classified(), HISTORY)
    assert "Accuracy 0.750 on 4 test rows, against 0.500 for TF-IDF and a linear SVM." in visible(page)
    assert "The 95% interval is 0.301 to 0.954." in visible(page)  # This is Wilson's for 3 of 4.
    assert table(page, "scores") == [
        ["Accuracy", "0.750", "0.500", "+0.250", "0.750"],
        ["Macro-F1", "0.733", "0.333", "+0.400", "0.733"],
        ["Micro-F1", "0.750", "0.500", "+0.250", "0.750"],
        ["Calibration error ↓", "0.150", "–", "–", "0.150"],
    ]
    assert table(page, "classes")[1] == ["dog", "2", "0.800", "0.000", "+0.800", "0.667", "1.000"]
    assert table(page, "matrix") == [["1. cat", "1", "1"], ["2. dog", "", "2"]]
    assert re.findall(r'alt="(.*?)"', page) == [
        "Loss by epoch",
        "Accuracy by epoch",
        "Share correct against stated probability",
    ]
    for line in ("4 training rows.", "filter_widths 1,2,3", "keras 3.16.0", "network alone", "No test row is wrong."):
        assert line in visible(page)
    assert "This is an encoder with a vector for each class, with the recipe default" in visible(page)
    assert "trials" not in page
    assert "No class has enough errors" in page and "behind that simpler" not in page and "end halfway" not in page
    assert page.index("What to do next") < page.index('id="classes"')


def test_several_trials_show_their_spread_and_name_the_first(render):
    scores, details = classified()
    scores["folds"] = [
        scores | {"fold": fold, "seed": 7, "test": scores["test"] | {"accuracy": accuracy}}
        for fold, accuracy in enumerate((0.65, 0.75, 0.85))
    ]
    page = render(scores, details, HISTORY[:1])
    assert table(page, "scores")[0][:3] == ["Accuracy", "0.750 ± 0.100", "0.500 ± 0.000"]
    sections = [section for section in page.split("<h2>") if "first of the 3 trials (fold 0, seed 7)" in section]
    assert [section.partition("<")[0] for section in sections] == [
        "Data",
        "Learning curves",
        "Confusion matrix",
        "Calibration",
        "Worst mistakes",
    ]


def test_markup_and_any_script_stay_text_and_nothing_is_fetched(render):
    labels = ('"><script>x</script>', r"$\frac{$ {{ 1 }}", "返品 🙂", "שלום")
    text = shown("<iframe>Geese</iframe> &amp; \udcff", entity("geese", '"><video>'), hidden=1200)
    page = render(*classified(labels, texts=[text]), HISTORY, CONFIG | {"dataset": "</title><script>"})
    assert not re.search(r'<(script|iframe|video|link)|href=|url\(|src="(?!data:)', page)
    assert [row[0] for row in table(page, "matrix")] == [f"{at}. {label}" for at, label in enumerate(labels, 1)]
    assert {row[0] for row in table(page, "classes")} == set(labels)
    assert "<iframe> Geese </iframe> &amp; ? … and 1,200 more characters" in visible(page)
    assert re.findall(r'<mark data-concept="(.*?)">(.*?)</mark>', page) == [("&#34;&gt;&lt;video&gt;", "Geese")]


def test_many_classes_keep_the_largest_and_are_listed_from_the_weakest(render):
    labels = [f"c{index}" for index in range(120)]
    truth = [0, *range(20, 120), *range(20, 120)]
    page = render(*classified(labels, truth, [1, 21, *truth[2:101], 21, *truth[102:]]))
    matrix = table(page, "matrix")
    assert [row[0].split()[1] for row in matrix] == labels[20:]
    assert matrix[0][:4] == ["1. c20", "", "2", ""]
    assert "Only the 100 largest of 120 classes" in page
    assert [row[0] for row in table(page, "classes")][:3] == ["c0", "c20", "c21"]


def test_advice_rests_on_three_errors_and_quotes_its_rows(render):
    scores, details = classified(truth=(0, 0, 0, 0, 1), predicted=(0, 1, 1, 1, 0))
    details["mix_ups"] = [
        {"truth": [a], "predicted": [b], "count": count, "rows": [{"text": f"<{a}>", "place": "a.csv, line 9"}]}
        for a, b, count in (("cat", "dog", 3), ("dog", "cat", 1))
    ]
    details["thresholds"] = {
        "rows": [{"precision": 0.8, "threshold": 0.61, "answered": 0.5, "tested": [0.66, 0.9]}],
        **{
            "dev_rows": 80,
            "test_rows": 0,
            "in_the_way": {"label": "dog", "share": 0.5, "precision": 0.28, "others": 0.76},
        },
    }
    page = render(scores, details, [*HISTORY, {"train_loss": 0.1}])
    for line in (
        "classes cat has an F1 of 0.33 . It finds 25% of its 4 test rows, and had 3 to learn from. Tell",
        "cat taken for dog × 3 <cat> (a.csv, line 9) These are the first 1 of 3.",
        "These rest on the 80 development rows, which show no higher precision. Each precision is the low end",
        "The last column is what they give on the 5 test rows",
        "tcv predict --run='runs/my run' --min_precision=0.8 --data=YOUR_FILE",
        "dog is in the way. It has 50% of the answers to those rows and is 28% right, where the other classes are 76%",
        "The model is behind that simpler one here.",
        "The development curves end halfway",
    ):
        assert line in visible(page)
    assert table(page, "thresholds") == [["80%", "0.610", "50%", "66%, 90%"]]


def test_checked_traffic_that_scores_far_lower_is_said_to_differ(render):
    scores, details = classified(truth=[0] * 30 + [1] * 30, predicted=[1] * 30 + [1] * 30)
    for accuracy, is_checked, differs in ((0.9, True, True), (0.6, True, False), (0.9, False, False)):
        page = render(scores | {"dev": {"accuracy": accuracy}}, details, config=CONFIG | {"checked": is_checked})
        assert ("Your traffic differs" in page, "Add examples of the weakest" in page) == (differs, not differs)


def test_a_run_has_a_sheet_of_its_held_out_answers_that_points_to_their_lines(classifier_run):
    with (classifier_run / "held_out_answers.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    lines, model = TICKETS.read_text(encoding="utf-8").splitlines(), tcv_keras.load(classifier_run)
    for row in rows:
        assert row["text"] in lines[int(row["from"].removeprefix("tickets.csv, line ")) - 1]
    tested = [row["right"] == "yes" for row in rows if row["part"] == "test"]
    assert (len(tested), np.mean(tested)) == (model.metrics["test"]["examples"], model.metrics["test"]["accuracy"])
    _, threshold, *_ = table((classifier_run / "report.html").read_text(encoding="utf-8"), "thresholds")[0]
    assert float(threshold) == pytest.approx(
        model.evaluate(["a b"], ["audio"], min_precision=0.8)["threshold"], abs=1e-3
    )


def test_several_labels_have_per_class_figures_and_no_matrix(render):
    scores, details = classified(texts=[shown("")], multi_label=True)
    details["mistakes"][0] |= {"truth": ["cat", "dog"], "predicted": [], "probability": 0.3}
    page = render(scores, details)
    assert (len(table(page, "classes")), table(page, "matrix")) == (2, [])
    assert "True cat dog · predicted no label · top probability 0.30 (a.csv, line 2) (empty)" in visible(page)


def test_relatedness_has_a_scatter_and_the_cosine_baseline(render):
    test = {"pearson": 0.8, "spearman": 0.7, "mse": 0.3, "examples": 2}
    baseline = {"pearson": 0.6, "spearman": 0.75, "mse": 0.5, "examples": 2, "train_rows": 6}
    mistake = {
        "truth": 1.0,
        "predicted": 4.25,
        "place": "",
        "texts": [shown("A Dog", entity("dog", "animal")), shown("Rain")],
    }
    page = render(
        DATA | {"test": test, "dev": test, "baseline": baseline},
        {"scatter": [[1.0, 4.25], [5.0, 4.9]], "mistakes": [mistake]},
    )
    assert "Pearson 0.800 on 2 test rows, against 0.600 for TF-IDF cosine." in visible(page)
    assert re.findall(r'class="(better|worse)">(.*?)<', page) == [
        ("better", "+0.200"),
        ("worse", "-0.050"),
        ("better", "-0.200"),
    ]
    assert re.findall(r'alt="(.*?)"', page) == ["Predicted against true scores"]
    assert "True 1.00 · predicted 4.25 A Dog Rain" in visible(page)


def test_an_unlabelled_run_has_only_data_and_settings(render):
    assert re.findall(r"<h2>(.*?)</h2>", render(DATA | {"rows": {"train": 4}}, None)) == ["Data", "Settings"]


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("The ÉCOLE in New-York.", ["ÉCOLE", "New-York"]),
        ("A cafe\u0301, a Straße, a ﬁsh", ["cafe\u0301", "Straße", "ﬁsh"]),
        ("concatenate Cat cats", ["Cat"]),
        ("hot\n  dog, Dog… DOG", ["hot\n  dog", "Dog", "DOG"]),
        ("v3.5 of the U.S.A 🙂 O’Neil", ["U.S.A", "O’Neil"]),
        ("ко\u00adт 東京で 한국 \udcff ＴＶ", ["ко\u00adт", "東京", "한국", "ＴＶ"]),
        ("", []),
    ],
)
def test_entities_are_found_in_their_own_spelling(text, spellings):
    listed = [entity(written) | {"start": text.index(written)} for written in spellings]
    for entities in (listed, [entity(folded) for folded in normal_forms(spellings)]):
        pieces = highlight(text, entities)
        assert "".join(piece for piece, _ in pieces) == text
        assert [piece for piece, found in pieces if found] == spellings


def test_entities_that_share_a_character_or_are_absent_lose_no_text():
    assert highlight("a ½ b", [entity("1"), entity("2"), entity("zebra")]) == [
        ("a ", None),
        ("½", entity("2")),
        (" b", None),
    ]


def test_the_curve_is_marked_with_round_thresholds_that_answer_different_shares():
    points = [[0.2, 1, 1], [0.5, 1, 0.9995], [0.55, 1, 0.992], [0.8, 0.95, 0.85], [1, 0.9, 0.31]]
    assert threshold_marks(points) == {0.999: (0.5, 1), 0.8: (0.8, 0.95), 0.3: (1, 0.9)}


def test_a_label_is_disputed_only_for_a_class_that_is_likelier_than_all_others_together():
    task, train = Classes(("cat", "dog", "hen")), Examples(["It purrs.", "It barks."], [("cat",), ("cat",)])
    outputs = np.array([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1]])
    engine = SimpleNamespace(score=lambda rows: Scored(task, rows, outputs))
    vague = Scored(task, Examples(["It sleeps."], [("cat",)]), np.array([[0.3, 0.4, 0.3]]))
    assert [(row["text"], row["predicted"]) for row in suspects(engine, train, vague)] == [("It barks.", ["dog"])]
