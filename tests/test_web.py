"""The web export in Chromium, with LiteRT.js from npm. The browser can reach nothing but the test's own server."""

import functools
import http.server
import json
import os
import re
import shutil
import threading

import numpy as np
import pytest
from exporting import HAS_LITERT_JS, RUNTIMES, assert_same_answers, need, shared_page
from playwright.sync_api import expect, sync_playwright

import tcv_keras
from tcv_keras.export import tflite, web_runtime
from tcv_keras.export.edge import EdgeModel

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
PREDICT = """async (rows) => {
  const model = await (await import("./tcv.js")).load();
  const answers = await Promise.all(rows.map((row) => model.predict(...[row].flat())));
  const misuse = await model.predict(3).catch((error) => error.name);
  model.close();
  const closed = await model.predict(...[rows[0]].flat()).catch((error) => error.message);
  return [answers.map((each) => (each.vector ? { ...each, vector: [...each.vector] } : each)), misuse, closed];
}"""
expect.set_options(timeout=120_000)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def pages(classifier_run, vector_run, pair_run, tmp_path_factory):
    runs = {"classifier": classifier_run, "vector": vector_run, "pair": pair_run}
    return {kind: shared_page(tmp_path_factory, run) for kind, run in runs.items()}


@pytest.fixture(scope="module")
def browser():
    need(CHROMIUM, "Chromium is not on the PATH. Install it, or set CHROMIUM to its path.")
    need(HAS_LITERT_JS, "LiteRT.js is not installed. Run `make runtimes`.")
    with sync_playwright() as playwright:
        arguments = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@pytest.fixture
def tab(browser):
    """At the width of a small phone. An uncaught error in the page fails the test."""
    page, errors = browser.new_page(viewport={"width": 320, "height": 640}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def visit(tab):
    """Opens a folder's page, served from below the root as a file host would."""
    servers = []

    def open_page(folder, path=""):
        handler = functools.partial(QuietHandler, directory=folder.parent)
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.05], daemon=True).start()
        tab.goto(f"http://127.0.0.1:{servers[-1].server_port}/{folder.name}/{path}")
        return tab

    yield open_page
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def copy(pages, tmp_path):
    return shutil.copytree(pages["classifier"]["folder"], tmp_path / "page")


def change_description(folder, **changes):
    file = folder / "model.tflite.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def shown_rows(page):
    """Each row's name and value, once the page has answered all that was typed."""
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    return list(zip(*(page.locator(part).all_text_contents() for part in (".name", ".value")), strict=True))


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_places_of_entities_suit_javascripts_strings(pages, visit):
    (answer,) = visit(pages["classifier"]["folder"], "page.css").evaluate(PREDICT, ["🙂 é Véllix"])[0]
    thing = {"text": "Véllix", "start": 5, "end": 11, "name": "Vellix", "codes": [], "concepts": ["printer"]}
    assert answer["entities"] == [thing]


@pytest.mark.parametrize("kind", ["classifier", "vector", "pair"])
def test_the_module_gives_pythons_answers(kind, pages, visit):
    folder, rows, expected = (pages[kind][name] for name in ("folder", "rows", "answers"))
    long = "Vellix " + "🙂" * 62 + "é Zephra Zephra"
    rows = [*rows, [long, "Vellix"] if kind == "pair" else long]
    model = EdgeModel(folder / "model.tflite")
    expected = [{"truncated": False} | answer for answer in (*expected, *model.predict(rows[-1:]))]
    found, misuse, closed = visit(folder, "page.css").evaluate(PREDICT, rows)
    assert (misuse, closed, found[-1]["truncated"]) == ("TypeError", "The model has been closed.", True)
    if kind == "classifier":
        for text, answer in zip(rows, found, strict=True):
            ranking = {each["label"]: each["probability"] for each in answer.pop("ranking")}
            assert ranking == pytest.approx(dict(zip(model.labels, model.run(text)[0], strict=True)), abs=1e-4)
            assert list(ranking.values()) == sorted(ranking.values(), reverse=True)
    assert_same_answers(found, [{k: v for k, v in each.items() if k not in model.inputs} for each in expected])


def test_the_page_follows_the_typing_and_sends_nothing(pages, visit):
    page, expected = visit(pages["classifier"]["folder"]), pages["classifier"]["answers"][2]
    assert shown_rows(page) == []
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.keyboard.type(expected["text"])
    rows = shown_rows(page)
    assert (len(rows), rows[0][0]) == (5, expected["label"])
    assert float(rows[0][1].rstrip("%")) == pytest.approx(100 * expected["probability"], abs=0.06)
    assert page.title() == "tickets" and page.is_hidden("#truncated") and fits_the_screen(page)
    page.fill("#text", "long " * 60)
    expect(page.locator("#truncated")).to_be_visible()
    page.fill("#text", "")
    assert shown_rows(page) == [] and page.is_hidden("#truncated") and page.is_visible("#hint")
    assert requests == [] and len(page.workers) == 1


@pytest.mark.parametrize("kind", ["vector", "pair"])
def test_the_page_compares_two_texts(kind, pages, visit):
    texts, model = ("My Vellix broke", "The Zephra is dead"), EdgeModel(pages[kind]["folder"] / "model.tflite")
    page = visit(pages[kind]["folder"])
    page.fill("#text", texts[0])
    page.fill("#other-text", texts[1])
    ((_, value),) = shown_rows(page)
    expected = model.run(*texts)[0] if kind == "pair" else np.dot(*model.embed(texts))
    assert float(value) == pytest.approx(expected, abs=0.006)
    assert fits_the_screen(page)


def test_labels_and_texts_stay_text(copy, visit):
    labels = ["<img src=x>", "</li><script>x()</script>", "__proto__", "مرحبا &amp;", "w" * 200]
    change_description(copy, labels=labels, title="<i>title</i>", multi_label=True)
    page = visit(copy)
    page.fill("#text", "<img src=x> Vellix")
    assert sorted(name for name, _ in shown_rows(page)) == sorted(labels)
    assert page.inner_text("h1") == "<i>title</i>"
    assert page.locator("main img, main script, main i").count() == 0 and fits_the_screen(page)


def test_the_page_shows_that_it_is_loading_and_then_answers_what_was_typed(copy, tab, visit):
    """The runtime has its public address here, and the test answers for that host from the npm packages."""
    change_description(copy, runtime=web_runtime.provide(None, copy))
    held = []

    def from_npm(route):
        package, file = route.request.url.split("/npm/")[1].split(f"@{web_runtime.VERSION}/")
        route.fulfill(path=RUNTIMES / "web/node_modules" / package / file, headers={"Access-Control-Allow-Origin": "*"})

    tab.context.route("https://cdn.jsdelivr.net/npm/**", from_npm)
    tab.context.route("**/model.tflite.json", lambda route: held.append(route))
    page = visit(copy)
    page.fill("#text", "My Vellix is not working.")
    assert page.is_visible("#progress") and page.is_hidden("#result") and page.is_hidden("#failure")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    assert shown_rows(page)[0][0] == "printing" and page.is_hidden("#progress")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.tflite", None, "The model could not be downloaded from .* \\(the server answered 404\\)"),
        ("model.tflite", lambda content: content[:1000], "it has 1000 bytes, and should have"),
        ("model.tflite", lambda content: bytes(len(content)), "could not start the model"),
        ("model.tflite.json", lambda _: b"<html>", "description could not be read"),
        ("litert/core@*/wasm/litert_wasm_internal.wasm", None, "LiteRT.js, could not be loaded"),
        ("tcv-worker.js", None, "tcv-worker.js could not be loaded"),
    ],
)
def test_the_page_says_why_the_model_cannot_load(file, damage, message, copy, visit):
    (path,) = copy.glob(file)
    path.unlink() if damage is None else path.write_bytes(damage(path.read_bytes()))
    page = visit(copy)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(message))
    assert page.is_hidden("#loading") and page.is_visible("#retry") and fits_the_screen(page)


def test_opened_as_a_file_the_page_says_how_to_serve_it(pages, tab):
    tab.goto((pages["classifier"]["folder"] / "index.html").as_uri())
    expect(tab.get_by_role("alert")).to_contain_text("python -m http.server")


def test_an_export_replaces_only_its_own_files(pair_run, pages, tmp_path, monkeypatch):
    monkeypatch.setattr(tflite, "_convert", lambda *_, **__: (pages["pair"]["folder"] / "model.tflite").read_bytes())
    export = functools.partial(tcv_keras.load(pair_run).export, format="web", max_bytes=256)
    (tmp_path / "index.html").write_text("mine")
    for out, message in [(tmp_path, "would replace .*index.html"), (tmp_path / "index.html", "is a file")]:
        with pytest.raises(tcv_keras.InputError, match=message):
            export(out)
    (tmp_path / "index.html").rename(tmp_path / "about.html")
    assert export(tmp_path)["path"] == export(tmp_path)["path"] == str(tmp_path)
    assert (tmp_path / "about.html").read_text() == "mine"
    own = {"index.html", "page.css", "page.js", "tcv.js", "tcv-worker.js", "model.tflite", "model.tflite.json"}
    assert {path.name for path in tmp_path.iterdir()} == own | {"about.html"}


def test_a_local_runtime_is_found_from_any_of_its_folders_and_must_be_the_pinned_version(monkeypatch):
    need(HAS_LITERT_JS, "LiteRT.js is not installed. Run `make runtimes`.")
    packages = RUNTIMES / "web" / "node_modules" / "@litertjs"
    assert {web_runtime.find_packages(path) for path in (packages / "core", packages, *packages.parents[:2])} == {
        packages
    }
    monkeypatch.setattr(web_runtime, "VERSION", "9.0.0")
    with pytest.raises(tcv_keras.InputError, match=r"the page needs 9\.0\.0"):
        web_runtime.find_packages(packages)


def test_the_page_says_when_the_model_declines(classifier_run, visit, tmp_path):
    model = tcv_keras.load(classifier_run)
    model.export(tmp_path / "page", "web", web_runtime=RUNTIMES / "web", threshold=0.6)
    page = visit(tmp_path / "page")
    found, _, _ = page.evaluate(PREDICT, ["zzqx", "My Vellix is not working."])
    assert [(answer["label"], len(answer["ranking"])) for answer in found] == [(None, 5), ("printing", 5)]
    for text, is_unsure in (("zzqx", True), ("My Vellix is not working.", False)):
        page.fill("#text", text)
        expect(page.locator("#unsure")).to_be_visible(visible=is_unsure)
