"""The reports of real runs in Chromium, on a phone and on a laptop, and TensorBoard while a run trains."""

import itertools
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from bare_training import LABELS, TEXTS
from browsing import SCREENS, chromium, fits_the_screen
from conftest import OFFLINE, OFFLINE_FLAGS, TICKETS, command_line, user_environment
from made_up_runs import CONFIG, classified
from playwright.sync_api import expect

import tcv_keras
from tcv_keras.report.page import write_report

pytestmark = pytest.mark.usefixtures("no_exports")
HIDES_ROWS = "table => table.parentElement.scrollHeight > table.parentElement.clientHeight + 1"
HIDES_COLUMNS = "table => table.parentElement.scrollWidth > table.parentElement.clientWidth + 1"
COPIED = "text => { getSelection().selectAllChildren(text); return getSelection().toString(); }"
ON_TOP_AFTER_SCROLLING = """table => {
  table.parentElement.scrollLeft = 1000;
  const corner = table.querySelector("th");
  corner.scrollIntoView({ block: "center" });
  const box = corner.getBoundingClientRect(), left = table.parentElement.getBoundingClientRect().left;
  return document.elementFromPoint(left + box.width / 2, box.top + box.height / 2) === corner;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def reports(browser, run):
    """Yields the run's report on each screen, which it must fit, with every chart drawn."""
    for screen in SCREENS.values():
        with browser.new_page(viewport=screen) as page:
            page.goto((Path(run) / "report.html").as_uri())
            assert fits_the_screen(page)
            assert all(page.eval_on_selector_all("img", "charts => charts.map(chart => chart.naturalWidth)"))
            yield page


def test_the_headline_and_the_thresholds_can_be_acted_on(browser, classifier_run):
    for page in reports(browser, classifier_run):
        assert "Trained on 200 rows" in page.inner_text("h1 + .note")
        expect(page.locator(".headline")).to_be_in_viewport()
        score, _, low, high = map(float, re.findall(r"\d\.\d+", page.inner_text(".headline")))
        assert low < score < high
        assert not page.eval_on_selector("#thresholds", HIDES_COLUMNS)
        assert re.match(r"These rest on the \d+ development rows and \d+ test rows", page.inner_text("#evidence"))
        assert "low end of a 95% interval" in page.inner_text("#evidence")
        page.click("#command")
        copied = page.evaluate("getSelection().toString()")
        lowest = float(page.inner_text("#thresholds tbody th").rstrip("%")) / 100
        assert copied == f"tcv predict --run=runs/tickets --min_precision={lowest:g} --data=YOUR_FILE"
        thresholds = page.locator("#thresholds bdi").all_inner_texts()
        assert len(set(thresholds)) == len(thresholds)
        assert "merge" not in page.inner_text("body")  # No two classes are mixed up three times.


def test_every_quoted_text_names_its_own_file_and_line(browser, tiny, tmp_path):
    header, *rows = TICKETS.read_text(encoding="utf-8").splitlines()
    lines = {"train.csv": [header, *rows[:150]], "test.csv": [header, *rows[150:]]}
    lines["test.csv"] = [line.replace(",printing", ",audio") for line in lines["test.csv"]]
    lines["train.csv"].append("The printer is out of toner and the paper jams.,billing")
    for name, own in lines.items():
        (tmp_path / name).write_text("\n".join(own), encoding="utf-8")
    run = tcv_keras.fit(
        tmp_path / "train.csv", test_data=tmp_path / "test.csv", out=tmp_path / "run", **OFFLINE | tiny
    ).run
    for page in reports(browser, run):
        mix_up = page.locator("#mix-ups details").first
        assert re.match(r"audio taken for printing × \d", mix_up.inner_text())
        assert mix_up.locator("li").first.is_hidden()
        mix_up.locator("summary").click()
        assert mix_up.locator("li").first.is_visible() and page.locator("#suspects li").count()
        for quoted in page.locator("#mix-ups li, #suspects li").all_text_contents():
            text, file, line = re.match(r"(.*) \((\S+), line (\d+)\)", quoted).groups()
            assert text in lines[file][int(line) - 1]
        assert "The development curves end halfway" in page.inner_text("body")
        suspects = "".join(page.locator("#suspects li").all_text_contents())
        assert "out of toner and the paper jams" in suspects and "test.csv" not in suspects
        assert "on the 50 test rows" in page.inner_text("#evidence")
        assert not page.eval_on_selector("#thresholds", HIDES_COLUMNS)
        assert page.eval_on_selector("#classes", ON_TOP_AFTER_SCROLLING)
        assert page.locator(".mistakes mark.listed").count()
        for mistake in page.locator(".mistakes .text").all():
            assert mistake.evaluate(COPIED).strip() in "\n".join(lines["test.csv"])


def test_a_matrix_of_fifteen_classes_in_any_script_fits_a_laptop(browser, tmp_path):
    names = [f"{'החזרת מוצר 返品の受付 ' * 3}{number}" for number in range(15)]
    scores, details = classified(names, [*range(15)] * 120, [*range(15)] * 119 + [0] * 15)
    write_report(tmp_path / "report.html", CONFIG, scores, [], details, "run")
    assert [page.eval_on_selector("#matrix", HIDES_COLUMNS) for page in reports(browser, tmp_path)] == [True, False]


def test_folds_show_their_spread(browser, tmp_path):
    model = tcv_keras.fit(TICKETS, folds=2, epochs=2, out=tmp_path / "run", **OFFLINE)
    mean, spread = (model.metrics[name]["accuracy"] for name in ("test", "test_std"))
    for page in reports(browser, model.run):
        assert f"{mean:.3f} ±\xa0{spread:.3f}" in page.inner_text(".headline")
        assert "first of the 2 trials" in page.inner_text("body")


def test_several_labels_have_a_row_each_and_no_matrix(browser, tmp_path):
    labels = [[label, "urgent"] if "not" in text else [label] for text, label in zip(TEXTS, LABELS, strict=True)]
    run = tcv_keras.fit(TEXTS, labels, epochs=2, out=tmp_path / "run", **OFFLINE).run
    for page in reports(browser, run):
        assert {name.strip() for name in page.locator("#classes tbody th").all_inner_texts()} == {*LABELS, "urgent"}
        assert page.locator("#matrix").count() == 0


def test_pairs_have_a_correlation_and_a_scatter(browser, pair_run):
    for page in reports(browser, pair_run):
        assert re.match(r"Pearson .* for TF-IDF cosine\. The 95% interval", page.inner_text(".headline"))
        expect(page.get_by_alt_text("Predicted against true scores")).to_be_visible()


def test_many_long_class_names_stay_apart_and_a_model_behind_its_baseline_says_so(browser, tmp_path):
    words = list(map("".join, itertools.product("bdfgk", "aeiou", "lmnrs")))[:110]
    rows = [(f"{word} {end}", word) for word in words for end in ("one", "two", "three", "four")]
    texts, labels = (
        [text for text, _ in rows],
        [f"a_team_whose_name_starts_like_every_other_{word}" for _, word in rows],
    )
    settings = OFFLINE | {"epochs": 1, "learning_rate": 1e-9, "ngrams": False}
    run = tcv_keras.fit(texts, labels, out=tmp_path / "run", **settings).run
    for page in reports(browser, run):
        assert "The model is behind that simpler one here." in page.inner_text(".headline")
        names = page.locator("#matrix tbody bdi")
        assert len({name.split()[1] for name in names.all_inner_texts()}) == 100
        assert names.evaluate_all("names => names.every(name => name.scrollWidth <= name.clientWidth + 1)")
        assert page.locator("#classes tbody tr").count() == 110 and not page.eval_on_selector("#classes", HIDES_ROWS)
        scores = list(map(float, page.locator("#classes td b").all_inner_texts()))
        assert scores == sorted(scores)


def first_match(pattern, process):
    return next(found for line in process.stderr if (found := re.search(pattern, line)))


def test_tensorboard_shows_a_run_while_it_trains_and_the_users_concepts_after(browser, tmp_path):
    options = {"cwd": tmp_path, "env": user_environment(), "stderr": subprocess.PIPE, "text": True}
    command = command_line("train", f"--data={TICKETS}", *OFFLINE_FLAGS, "--out=run")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as training:
        watch = shlex.split(first_match("To watch: tensorboard (.*)", training)[1])
        first_match("Epoch 2 of", training)
        training.send_signal(signal.SIGSTOP)
        flags = *watch, "--host=127.0.0.1", "--port=0", "--reload_interval=1"
        with subprocess.Popen([sys.executable, "-m", "tensorboard.main", *flags], **options) as board:
            try:
                address = first_match(r"(http://127\S+/) ", board)[1]
                with browser.new_page(viewport=SCREENS["laptop"]) as page:
                    page.goto(address)
                    expect(page.get_by_text("dev/loss").first).to_be_visible()
                    page.goto(f"{address}#hparams")
                    shown = page.locator(".hparam-checkbox[aria-checked=true]")
                    expect(shown).to_have_text(["data", "fold", "kb", "recipe", "seed"], timeout=60_000)
                    assert not (tmp_path / "run" / "metrics.json").exists()

                    training.send_signal(signal.SIGCONT)
                    assert training.wait(600) == 0
                    while "concepts" not in page.request.get(f"{address}data/runs").json():
                        assert (tmp_path / "run/logs/concepts").exists()
                        page.wait_for_timeout(200)
                    names = page.request.get(f"{address}data/plugin/projector/metadata?run=.&name=concepts").text()
                    assert {"phone", "printer"} <= set(names.splitlines())
            finally:
                board.terminate()
                training.kill()
