"""`discover`, `monitor`, audits and proposals for a list, with a tiny encoder that knows little more than words."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from bare_training import LABELS, TEXTS
from browsing import SCREENS, chromium, fits_the_screen
from conftest import PRODUCTS, assert_refused, call_command, run_command
from csv_files import read_csv, write_csv

import tcv_keras
from tcv_keras import InputError
from tcv_keras.answering import meanings
from tcv_keras.api import discover
from tcv_keras.data.piles import Pile
from tcv_keras.data.splits import split_dataset
from tcv_keras.jobs.source import Source
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.tables.text_files import UNSTATED

TRUTH = dict(zip(TEXTS, LABELS, strict=True))
SCRIPT = "=cmd|<script>alert(1)</script> 東京 " + "x" * 90


def save(path, *rows):
    return write_csv(path, rows)


def labelled(path, label_of, target=None):
    rows = [row | {"label": label_of(row)} for row in read_csv(path)]
    return save(target or path, rows[0], *(row.values() for row in rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inbox")
    save(folder / "pile.csv", ["text"], *zip(TEXTS), *[[SCRIPT]] * 30, [""])
    return folder


@pytest.fixture(scope="module")
def encoder(tiny):
    """Converting an encoder takes seconds, so the tests share one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(meanings.PINNED_REVISIONS, str(tiny["encoder"]), "tiny")
        yield str(tiny["encoder"])


@pytest.fixture(scope="module")
def found(folder, encoder):
    return discover(folder / "pile.csv", folder / "first.csv", 100, kb=str(PRODUCTS), encoder=encoder)


def test_every_text_is_in_one_group_and_the_sheet_has_different_texts(found, folder):
    assert (found["texts"], sum(group["texts"] for group in found["groups"])) == (230, 230)
    assert [group["texts"] for group in found["groups"]] == sorted(
        (each["texts"] for each in found["groups"]), reverse=True
    )
    rows = read_csv(folder / "first.csv")
    assert list(rows[0]) == ["text", "label", "group", "picked"] and len({row["text"] for row in rows}) == 100
    assert sum(row["picked"] == "at random" for row in rows) == 20
    assert {row["group"] for row in rows} <= {f"{each['number']}. {each['name']}" for each in found["groups"]}


def test_the_page_fits_and_keeps_texts_as_text(found):
    with chromium() as browser:
        for screen in SCREENS.values():
            page = browser.new_page(viewport=screen)
            page.goto(f"file://{found['page']}")
            assert fits_the_screen(page) and page.locator(".group").count() == len(found["groups"])
            assert not page.locator("body script").count()


@pytest.mark.parametrize("cut", [{}, {"folds": 3, "fold": 1}, {"seed": 4}], ids=str)
def test_no_typical_text_is_held_out(found, folder, tmp_path, cut):
    sheet = labelled(folder / "first.csv", lambda row: TRUTH.get(row["text"], "lone class"), tmp_path / "first.csv")
    at_random = {row["text"].removeprefix("'") for row in read_csv(sheet) if row["picked"] == "at random"}
    split = split_dataset(Source(sheet).read(), **cut)
    assert (
        split.test
        and split.dev
        and {text.removeprefix("'") for text in split.test.joined(split.dev).texts} <= at_random
    )


def test_a_sheet_without_its_random_rows_is_refused(found, folder, tmp_path):
    only_typical = labelled(
        folder / "first.csv",
        lambda row: TRUTH.get(row["text"], "") * (row["picked"] != "at random"),
        tmp_path / "a.csv",
    )
    assert_refused(refused_training(only_typical), "picked at random", "Label at least 10")


def refused_training(data):
    done = run_command("train", f"--data={data}", check=False, cwd=data.parent)
    done.stderr = done.stderr.splitlines()[-1]  # The rows without a label are counted first.
    return done


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out=a.csv", "too few to group"),
        ("--out=a.csv --threshold=0.5", "Give --run"),
        ("--out=few.csv", "same file"),
        ("--out=a.csv --count=3", "at least 20"),
    ],
)
def test_discover_refuses(flags, message, tmp_path):
    save(tmp_path / "few.csv", ["text"], *zip(TEXTS[:20] * 5))
    assert_refused(run_command("discover", "--data=few.csv", *flags.split(), cwd=tmp_path, check=False), message)
    assert [path.name for path in tmp_path.iterdir()] == ["few.csv"]


def test_a_list_with_unusual_columns_names_the_groups_as_the_plain_one_does(found, folder, encoder, tmp_path):
    rows = [[row["category"], row["product"]] for row in read_csv(PRODUCTS)]
    odd = str(save(tmp_path / "odd.csv", ["a", "b"], *rows))
    columns = {"instance_column": "b", "concept_column": "a"}
    again = discover(folder / "pile.csv", tmp_path / "first.csv", 100, kb=odd, encoder=encoder, **columns)
    assert again["groups"] == found["groups"]


def test_only_training_advises_its_own_flags_for_a_file_without_labels(classifier_run, folder):
    pile = f"--data={folder / 'pile.csv'}"
    trained = run_command("train", pile, check=False, cwd=folder)
    evaluated = run_command("evaluate", f"--run={classifier_run}", pile, check=False)
    assert_refused(trained, "no labels", "tcv discover", "--model=tcv")
    assert_refused(evaluated, "no labels")
    assert "--model" not in evaluated.stderr


def test_with_a_run_only_declined_texts_are_grouped_and_the_sheet_offers_the_classes(classifier_run, encoder, tmp_path):
    vague = [f"It is broken {word}" for word in (*TEXTS[0].split(), "now", "again", "today", "here", "still", "too")]
    pile, model = save(tmp_path / "pile.csv", ["text"], *zip([*TEXTS, *vague])), tcv_keras.load(classifier_run)
    found = discover(pile, tmp_path / "declined.xlsx", 20, run=model, threshold=0.99, encoder=encoder)
    declined = {answer["text"] for answer in model.predict(pile, threshold=0.99) if answer["label"] is None}
    workbook = openpyxl.load_workbook(tmp_path / "declined.xlsx")
    assert found["declined"] == len(declined) and {row[0] for row in list(workbook.active.values)[1:]} <= declined
    (rule,) = workbook.active.data_validations.dataValidation
    assert "B2" in rule and rule.formula1 == "'classes'!$A$1:$A$5" and workbook["classes"].sheet_state == "hidden"
    assert tuple(value for (value,) in workbook["classes"].values) == model.labels


@pytest.mark.parametrize("source", ["inbox.csv", "inbox.xlsx"])
def test_a_review_workbook_offers_the_classes_and_reads_back(classifier_run, tmp_path, source):
    rows, workbook = [["id", "text"], [1, "A new and odd thing"], [2, "Another of those"]], openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "inbox.xlsx")
    save(tmp_path / "inbox.csv", *rows)
    model = tcv_keras.load(classifier_run)
    model.review(tmp_path / source, tmp_path / "sheet.xlsx")
    (rule,) = openpyxl.load_workbook(tmp_path / "sheet.xlsx").active.data_validations.dataValidation
    assert "C2" in rule and "B2" not in rule and not rule.showErrorMessage
    assert len(model.predict(tmp_path / "sheet.xlsx")) == 2


def test_the_same_traffic_is_steady_and_another_has_changed(classifier_run, encoder, tmp_path):
    model = tcv_keras.load(classifier_run)
    same = model.monitor(save(tmp_path / "same.csv", ["text"], *zip(TEXTS[::2])), encoder=encoder)
    assert (same["verdict"], same["new_groups"], same["grown_classes"], same["compared_with"]) == (
        "steady",
        [],
        [],
        200,
    )
    rows = [(text, "2025-01-15") for text in TEXTS] + [
        (f"Invoice invoice refund {at} Klaxo", "2025-03-02") for at in range(80)
    ]
    other = model.monitor(save(tmp_path / "other.csv", ["text", "sent"], *rows), "sent", encoder=encoder)
    assert other["verdict"] == "changed" and other["missing_names"]["Klaxo"] == 80
    assert "invoice" in other["new_groups"][0]["name"] and other["new_groups"][0]["texts"] >= 40
    earlier, later = other["periods"]
    assert (earlier["texts"], later["texts"]) == (200, 80) and earlier["auroc"] < 0.6 < 0.9 < later["auroc"]
    few = json.loads(
        call_command(
            "monitor", f"--run={classifier_run}", f"--data={save(tmp_path / 'few.csv', ['text'], *zip(TEXTS[:9]))}"
        )
    )
    assert few["verdict"] == "too_few_texts"


@pytest.mark.parametrize(
    ("cells", "second"),
    [
        (["2025-03-31", "2025-04-02T10:00:00Z"], "2025-04-02"),
        (["31/03/2025", "02/04/2025 10:00"], "2025-04-02"),
        (["3/31/2025", "4/2/25"], "2025-04-02"),
        (["01.03.2025", "02.04.2025"], "2025-04-02"),
        (["Mon, 31 Mar 2025 10:00:00 +0200", "2 April 2025"], "2025-04-02"),
        (["1743379200", "1743552000000"], "2025-04-02"),
        (["Mon 31/03/2025 10:15", "Wed 02/04/2025 10:15"], "2025-04-02"),
        (["01/04/2025", "01/05/2025", "01/06/2025"], "do not tell the day from the month"),
        (["01/03/2025", "02/04/2025"], "do not tell the day from the month"),
        (["31/03/2025", "03/31/2025"], "do not tell the day from the month"),
        *(([("2025-03-31"), cell], "line 3: .* is no date") for cell in ("soon", "", "5", "2025-13-45", "March")),
    ],
)
def test_dates_are_read_as_people_write_them(cells, second, tmp_path):
    file = save(tmp_path / "a.csv", ["text", "date"], *(["A text of some words", cell] for cell in cells))
    if second.startswith("2025"):
        assert str(Pile.read(str(file), tcv_keras.Columns(), UNSTATED, "Date").dates[1]) == second
    else:
        with pytest.raises(InputError, match=second):
            Pile.read(str(file), tcv_keras.Columns(), UNSTATED, "date")


def test_audits_are_pooled_by_the_traffic_that_they_stand_for(classifier_run, encoder_run, tmp_path):
    model, few = tcv_keras.load(classifier_run), save(tmp_path / "few.csv", ["text"], *zip(TEXTS[:10]))
    weeks = {
        "busy": (TEXTS[:30], lambda row: row["suggestion"].upper()),
        "quiet": (TEXTS[30:40], lambda row: "(no class)"),
    }
    for name, (texts, label_of) in weeks.items():
        model.monitor(
            save(tmp_path / "week.csv", ["text"], *zip(texts)), threshold=0.2, out=tmp_path / f"{name}.csv", count=10
        )
        with pytest.raises(InputError, match="10 rows without a label"):
            model.monitor(few, audited=tmp_path / f"{name}.csv")
        labelled(tmp_path / f"{name}.csv", label_of)
    sheets, routed = (
        [tmp_path / f"{name}.csv" for name in weeks],
        [int(read_csv(tmp_path / f"{name}.csv")[0]["routed"]) for name in weeks],
    )
    audit = model.monitor(few, audited=[*sheets, sheets[0]])["audit"]
    assert audit["precision"] == pytest.approx(routed[0] / sum(routed), abs=1e-3) and audit["checked"] <= 20
    assert audit["interval"][0] < audit["precision"] < audit["interval"][1] and audit["threshold"] == 0.2
    assert (
        "To keep a precision of about 0.8, give --threshold="
        in model.monitor(few, audited=sheets[0], min_precision=0.8)["advice"]
    )
    assert (
        "do not show 0.99. The most that they show is 0.9,"
        in model.monitor(few, audited=sheets[0], min_precision=0.99)["advice"]
    )
    for run, sheet, message in (
        (encoder_run, sheets[0], "another run"),
        (classifier_run, few, "no sheet of `monitor`"),
    ):
        assert_refused(
            run_command("monitor", f"--run={run}", f"--data={few}", f"--audited={sheet}", check=False), message
        )


def test_sheets_of_two_thresholds_count_a_text_once_and_a_wrong_label_is_refused(classifier_run, tmp_path):
    model, week = tcv_keras.load(classifier_run), save(tmp_path / "week.csv", ["text"], *zip(TEXTS[:30]))
    low, high = sheets = [tmp_path / "low.csv", tmp_path / "high.csv"]
    for sheet, threshold in zip(sheets, (0.2, 0.9), strict=True):
        model.monitor(week, threshold=threshold, out=sheet)
        labelled(sheet, lambda row: row["suggestion"])
    pooled, lower = (model.monitor(week, audited=sheets, threshold=each)["audit"] for each in (0.9, 0.2))
    assert pooled["checked"] == len(read_csv(high))
    assert (lower["checked"], lower["threshold"]) == (len(read_csv(low)), 0.2)
    joined = save(tmp_path / "joined.csv", read_csv(low)[0], *(row.values() for row in read_csv(low) + read_csv(high)))
    assert model.monitor(week, audited=joined, threshold=0.2)["audit"]["threshold"] == 0.9
    with high.open("a", encoding="utf-8") as stream:
        stream.write("Total,12\n")
    with pytest.raises(InputError, match="was not drawn by `monitor`"):
        model.monitor(week, audited=high)
    for label in ("ok", "printng"):
        with pytest.raises(InputError, match=f"no classes of this run: '{label}'"):
            model.monitor(week, audited=labelled(low, lambda _, label=label: label, tmp_path / "wrong.csv"))


def test_the_rows_of_an_audit_are_learned_and_never_held_out(classifier_run, encoder, tmp_path):
    main = save(tmp_path / "main.csv", ["text", "label"], *list(TRUTH.items())[::2])
    week, sheet = save(tmp_path / "week.csv", ["text"], *zip(TEXTS[1::2])), tmp_path / "audit.csv"
    tcv_keras.load(classifier_run).monitor(week, threshold=0.2, out=sheet, encoder=encoder)
    split = split_dataset(Source(main, more_data=[labelled(sheet, lambda row: TRUTH[row["text"]])]).read())
    audited = {row["text"] for row in read_csv(sheet)}
    assert audited <= set(split.train.texts) and not audited & {*split.dev.texts, *split.test.texts}


def test_only_a_first_sheet_adds_the_names_of_small_classes(tmp_path):
    rows = [*TRUTH.items(), ("Where is my parcel?", "late delivery")]
    main = save(tmp_path / "main.csv", ["text", "label"], *rows)

    def learned(*more):
        return Source(main, more_data=[save(tmp_path / "more.csv", *more)]).read().described

    first = learned(["text", "label", "picked"], ["No parcel yet.", "late delivery", "as typical"])
    audit = learned(["text", "label", "run", "threshold", "routed"], ["No parcel yet.", "late delivery", "a", 0.5, 9])
    assert list(first.texts) == ["late delivery"] and not audit


def test_a_misspelt_class_in_an_audit_is_refused(tmp_path):
    main = save(tmp_path / "main.csv", ["text", "label"], *TRUTH.items())
    audit = save(
        tmp_path / "a.csv", ["text", "label", "run", "threshold", "routed"], ["Refund!", "biling", "a", 0.5, 9]
    )
    assert_refused(refused_training(Path(f"{main},{audit.name}")), "only one example", "biling")


@pytest.mark.parametrize("role", ["more_data", "test_data"])
@pytest.mark.parametrize("as_given", [Path, pandas.read_csv])
def test_the_picked_rows_of_a_file_are_not_those_of_its_namesake(tmp_path, role, as_given):
    rows = list(TRUTH.items())
    (tmp_path / "may").mkdir()
    picked = ([*row, "as typical" if at < 30 else "at random"] for at, row in enumerate(rows[::2]))
    first = as_given(save(tmp_path / "texts.csv", ["text", "label", "picked"], *picked))
    other = as_given(save(tmp_path / "may/texts.csv", ["text", "label"], *rows[1::2]))
    dataset = Source(first, **{role: [other] if role == "more_data" else other}).read()
    every = dataset.train.joined(dataset.test or dataset.train.take([]))
    assert sum(place in dataset.picked for place in every.places) == 30


def test_a_missing_name_is_proposed_and_counts_once_it_is_accepted(classifier_run, encoder, tmp_path):
    new = [f"{text} It is a Klaxo." for text, label in TRUTH.items() if label == "printing"]
    pile, sheet = save(tmp_path / "pile.csv", ["text"], *zip([*TEXTS, *new])), tmp_path / "changes.csv"
    flags = f"--kb={PRODUCTS}", f"--data={pile}", f"--run={classifier_run}", f"--encoder={encoder}", f"--out={sheet}"
    printed = call_command("kb", "check", *flags)
    assert len(printed.splitlines()) < 20 and next(iter(json.loads(printed))) == "own_entities"
    rows = read_csv(sheet)
    (proposal,) = (row for row in rows if row["name"] == "Klaxo")
    assert (proposal["change"], proposal["category"], proposal["texts"]) == ("add", "printing", "40")
    assert not {row["name"] for row in rows} & {row["product"] for row in read_csv(PRODUCTS)}
    with pytest.raises(InputError, match="no accepted row"):
        load_knowledge_base([str(PRODUCTS), str(sheet)])
    save(sheet, rows[0], *((row | {"accept": "Yes" * (row is proposal)}).values() for row in rows))
    before, after = (load_knowledge_base(each) for each in ([str(PRODUCTS)], [str(PRODUCTS), str(sheet)]))
    assert names_in(after) - names_in(before) == {"klaxo"}


def names_in(knowledge):
    return set(map(knowledge.entity_name, np.arange(1, knowledge.entity_count + 1)))


def test_a_removed_term_is_not_found_but_stays_a_concept(tmp_path):
    things = save(
        tmp_path / "things.csv", ["name", "category"], ["Power", "Electronics"], ["Chargers", "Electronics > Power"]
    )
    sheet = save(
        tmp_path / "a.csv",
        ["Accept", "Change", "Name", "Category"],
        ["x", "Remove", "power", ""],
        ["no", "remove", "Chargers", ""],
    )
    knowledge = load_knowledge_base([str(things), str(sheet)])
    assert (
        "chargers" in names_in(knowledge) and "power" not in names_in(knowledge) and "power" in knowledge.concept_names
    )
    save(sheet, ["accept", "change", "name", "category"], ["perhaps", "add", "Klaxo", "printer"])
    with pytest.raises(InputError, match="line 2: write yes or no"):
        load_knowledge_base([str(things), str(sheet)])
