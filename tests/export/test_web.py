"""The web export in Chromium, with LiteRT.js from npm. The browser can reach nothing but the test's own server."""

import contextlib
import functools
import http.server
import json
import queue
import re
import shutil
import subprocess
import threading
from urllib.parse import unquote

import numpy as np
import pytest
from bare_training import TEXTS
from browsing import PREDICT, SCREENS, QuietHandler, chromium, fits_the_screen, hosting
from conftest import call_command
from exporting import HAS_LITERT_JS, RUNTIMES, assert_same_answers, need, shared_page
from playwright.sync_api import expect

import tcv_keras
from tcv_keras.export import web_runtime
from tcv_keras.export.edge import EdgeModel

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
on_each_screen = pytest.mark.parametrize("tab", SCREENS, indirect=True)


@pytest.fixture(scope="module")
def pages(classifier_run, vector_run, pair_run, tmp_path_factory):
    runs = {"classifier": classifier_run, "vector": vector_run, "pair": pair_run}
    return {kind: shared_page(tmp_path_factory, run) for kind, run in runs.items()}


@pytest.fixture(scope="module")
def browser():
    need(HAS_LITERT_JS, "LiteRT.js is not installed. Run `make runtimes`.")
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser, request):
    """On a phone, unless the test runs `on_each_screen`. An uncaught error in the page fails the test."""
    page, errors = browser.new_page(viewport=SCREENS[getattr(request, "param", "phone")]), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def visit(tab):
    """Opens a folder's page."""
    with contextlib.ExitStack() as servers:

        def open_page(folder, path=""):
            tab.goto(servers.enter_context(hosting(folder)) + path)
            return tab

        yield open_page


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


def test_the_places_of_entities_suit_javascripts_strings(pages, visit):
    (answer,) = visit(pages["classifier"]["folder"], "page.css").evaluate(PREDICT, ["🙂 é Véllix"])[0]
    thing = {"text": "Véllix", "start": 5, "end": 11, "name": "Vellix", "codes": [], "concepts": ["printer"]}
    assert answer["entities"] == [thing | {"guessed": False}]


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
            for span in filter(None, [answer["paragraph"], *answer["entities"]]):  # JavaScript counts an emoji twice.
                units = text.encode("utf-16-le")
                span |= {end: len(units[: 2 * span[end]].decode("utf-16-le")) for end in ("start", "end")}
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
    assert page.title() == "Which label fits a text?" and page.is_hidden("#truncated") and fits_the_screen(page)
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
    first, *fields = json.loads((copy / "model.tflite.json").read_bytes())["fields"]
    change_description(copy, labels=labels, fields=[first | {"names": [None, *labels]}, *fields])
    page = visit(copy)
    page.fill("#text", "My Vellix <img src=x> broke\n> Hello")
    assert sorted(name for name, _ in shown_rows(page)) == sorted(labels)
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
    assert page.title() == page.inner_text("h1") == "Which label fits a text?"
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
        ("model.tflite", lambda content: bytes(len(content)), "the file is damaged"),
        ("model.tflite.json", lambda _: b"<html>", "description could not be read"),
        ("litert/core@*/wasm/litert_wasm_internal.wasm", None, "LiteRT.js, could not be .* answered 404"),
        ("tcv-worker.js", None, "tcv-worker.js could not be loaded"),
    ],
)
@on_each_screen
def test_the_page_says_why_the_model_cannot_load(file, damage, message, copy, visit):
    (path,) = copy.glob(file)
    whole = path.read_bytes()
    path.unlink() if damage is None else path.write_bytes(damage(whole))
    page = visit(copy)
    page.fill("#text", "My Vellix is not working.")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(message))
    assert page.is_hidden("#loading") and page.is_visible("#retry") and fits_the_screen(page)
    path.write_bytes(whole)
    page.click("#retry")
    expect(page.locator("#verdict")).to_have_text("printing")
    expect(page.locator("#text")).to_be_focused()


def test_a_runtime_that_is_still_arriving_is_not_taken_for_a_stalled_one(pages, tab):
    asked, turns = threading.Event(), threading.Semaphore(0)

    class Handler(QuietHandler):
        def copyfile(self, source, target):
            for _ in range(4 * self.path.endswith(".wasm")):
                asked.set()
                turns.acquire(timeout=120)
                target.write(source.read(1_000_000))
            super().copyfile(source, target)

    tab.clock.install()
    with hosting(pages["classifier"]["folder"], Handler) as address:
        tab.goto(address)
        expect(tab.locator("#loading-step")).to_have_text("Starting the model…")
        assert asked.wait(120)
        for _ in range(4):
            tab.clock.fast_forward(5_000)
            assert tab.inner_text("#loading-step") == "Starting the model…"
            tab.evaluate("document.getElementById('loading-step').textContent = ''")
            turns.release()
            expect(tab.locator("#loading-step")).to_have_text("Starting the model…")
        expect(tab.locator("#hint")).to_be_visible()


@on_each_screen
def test_the_box_grows_with_its_text_and_an_example_does_not_lose_it(declining_page, visit):
    page, mail = visit(declining_page), "Hello,\n\nMy Zephra broke.\nAnna"
    box, example = page.locator("#text"), page.get_by_role("button", name="My Vellix is not working.")
    example.click()
    assert page.is_hidden("#restore")
    low = box.bounding_box()["height"]
    box.fill(mail)
    assert box.bounding_box()["height"] > low and box.evaluate("box => box.scrollHeight <= box.clientHeight + 1")
    example.click()
    page.get_by_role("button", name="zzqx").click()
    page.get_by_role("button", name="Back to your own text").click()
    assert box.input_value() == mail and page.is_hidden("#restore")
    expect(page.locator("#verdict")).not_to_have_text("printing")


@on_each_screen
def test_a_stalled_download_says_so_and_can_be_tried_again(pages, tab, visit):
    tab.clock.install()
    held = []
    tab.context.route("**/model.tflite?*", lambda route: route.continue_() if held else held.append(route))
    page = visit(pages["classifier"]["folder"])
    while not held:
        page.wait_for_timeout(20)
    assert page.is_hidden("#retry")
    page.clock.fast_forward(16_000)
    expect(page.locator("#loading-step")).to_contain_text("Nothing has arrived")
    page.click("#retry")
    expect(page.locator("#hint")).to_be_visible()


def with_run_as(folder, body):
    """Has the worker do something else whenever the model has run."""
    worker = folder / "tcv-worker.js"
    worker.write_text(worker.read_text().replace("    // LiteRT.js reports", f"if (texts[0][0]) {{ {body} }} //"))


@on_each_screen
def test_a_call_that_fails_silently_is_not_shown_as_an_answer(copy, visit):
    with_run_as(copy, "arrays[0].fill(0);")
    page = visit(copy)
    page.fill("#text", "Vellix")
    expect(page.get_by_role("alert")).to_contain_text("The model gave no answer")


@on_each_screen
def test_an_old_answer_fades_while_the_model_works_and_goes_with_its_text(copy, visit):
    with_run_as(copy, "if (texts[0][0] === 33) await new Promise(() => {});")  # It never answers a text with "!" first.
    page = visit(copy)
    page.fill("#text", "Vellix")
    expect(page.locator("#verdict")).to_be_visible()
    page.fill("#text", "!Vellix")
    expect(page.locator("#working")).to_be_visible()
    expect(page.locator("#answer")).to_have_css("opacity", "0.3")
    page.fill("#text", "")
    assert page.is_hidden("#answer")


def test_opened_as_a_file_the_page_says_how_to_serve_it(pages, tab):
    tab.goto((pages["classifier"]["folder"] / "index.html").as_uri())
    expect(tab.get_by_role("alert")).to_contain_text("python -m http.server")


def test_an_export_replaces_only_its_own_files(pair_run, pages, tmp_path, monkeypatch):
    export = functools.partial(tcv_keras.load(pair_run).export, format="web", max_bytes=256)
    (tmp_path / "index.html").write_text("mine")
    for out, message in [(tmp_path, "would replace .*index.html"), (tmp_path / "index.html", "is a file")]:
        with pytest.raises(tcv_keras.InputError, match=message):
            export(out)
    (tmp_path / "index.html").rename(tmp_path / "about.html")
    assert export(tmp_path)["path"] == export(tmp_path)["path"] == str(tmp_path)
    assert (tmp_path / "about.html").read_text() == "mine"
    own = {"index.html", "page.css", "page.js", "tcv.js", "tcv-worker.js", "markup.js"}
    own |= {"model.tflite", "model.tflite.json"}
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


@pytest.fixture(scope="module")
def declining_page(browser, classifier_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("declining") / "page"
    wording = ["--title=Our <i>help</i> $desk", "--example=My Vellix is not working.", "--example=<b>zzqx</b>"]
    flags = f"--run={classifier_run}", f"--out={folder}", f"--web_runtime={RUNTIMES / 'web'}", "--threshold=0.9"
    call_command("export", "--format=web", *flags, *wording)
    return folder


@on_each_screen
def test_the_verdict_comes_first_with_its_real_reason(declining_page, visit):
    page = visit(declining_page)
    expect(page.locator("h1")).to_have_text("Our <i>help</i> $desk")
    expect(page.locator("#purpose")).to_contain_text("into audio, billing, network, phones, or printing.")
    page.get_by_role("button", name="My Vellix is not working.").click()
    expect(page.locator("#verdict")).to_have_text("printing")
    expect(page.locator("#things")).to_have_text("Vellix is a printer")

    model = EdgeModel(declining_page / "model.tflite")
    mixed = model.predict(f"{one} {other}" for one in TEXTS[:10] for other in TEXTS[10:20])
    unsure = next(answer["text"] for answer in mixed if answer.get("reason") == "unsure")
    for text, reason in (("zzqx", "unlike those"), (unsure, "answers only from 90.0%")):
        page.fill("#text", text)
        expect(page.locator("#reason")).to_contain_text(reason)
        assert (page.inner_text("#verdict"), page.locator(".chosen").count()) == ("No label", 0)
        expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    assert fits_the_screen(page)


IN_A_FRAME = """<iframe src="index.html" width="320" height="640"></iframe><script>
const looking = setInterval(() => {
  const page = frames[0].document, box = page.getElementById("text");
  if (box && !box.value) box.value = "My Vellix is not working.";
  const shown = ["verdict", "things", "failure-cause"].map((id) => page.getElementById(id)?.textContent).join("|");
  if (shown !== "||") fetch("shown?" + encodeURIComponent(shown)).then(() => clearInterval(looking));
}, 100);
</script>"""


def test_the_page_answers_in_firefox(copy, tmp_path):
    """Playwright drives only its own build of Firefox, so a page around ours types the text and reports the answer."""
    need(FIREFOX, "Firefox is not on the PATH.")
    need(HAS_LITERT_JS, "LiteRT.js is not installed. Run `make runtimes`.")
    (copy / "frame.html").write_text(IN_A_FRAME)
    reports = queue.Queue()

    class Handler(QuietHandler):
        def do_GET(self):
            return reports.put(unquote(self.path[7:])) if self.path.startswith("/shown?") else super().do_GET()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=copy)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        # With our server as its proxy, Firefox can reach no other host.
        proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1"}
        proxy |= dict.fromkeys(("http_port", "ssl_port"), server.server_port)
        (tmp_path / "user.js").write_text(
            "".join(f'user_pref("network.proxy.{k}", {json.dumps(v)});\n' for k, v in proxy.items())
        )
        command = [
            FIREFOX,
            "--headless",
            "--no-remote",
            "--profile",
            tmp_path,
            f"http://127.0.0.1:{server.server_port}/frame.html",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as firefox:
            try:
                assert reports.get(timeout=180) == "printing|Vellix is a printer|"
            finally:
                firefox.terminate()
                server.shutdown()
