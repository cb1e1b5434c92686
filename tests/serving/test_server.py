"""`tcv serve` as a real process on loopback, and the batching behind it."""

import asyncio
import collections
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import tensorflow as tf
from conftest import ROOT, assert_refused, run_command, user_environment
from prometheus_client.parser import text_string_to_metric_families
from servers import SECRET, ask, connection, serving

import tcv_keras
from tcv_keras.errors import InputError
from tcv_keras.serving.batcher import Batcher
from tcv_keras.serving.protocol import Request, Signature
from tcv_keras.serving.server import MOST_BYTES, Server

MAIL = "My Vellix is not working.\n\nKind regards,\nAnn Example\nBilling and Payments"
TEXTS = ["My Vellix is not working.", "", f"{SECRET} was charged twice 🙂", f"<p>Hello</p><p>{MAIL[:25]}</p>", MAIL]


def assert_answers(predictions, expected):
    for found, answer in zip(predictions, expected, strict=True):
        assert (found["label"] or None, found["reason"] or None) == (answer["label"], answer["reason"])
        assert found["probability"] == pytest.approx(answer["probability"], abs=1e-4)
        assert json.loads(found["entities"]) == answer["entities"]


@pytest.fixture(scope="module")
def run(classifier_run, tmp_path_factory):
    return shutil.copytree(classifier_run, tmp_path_factory.mktemp("served") / "run")


@pytest.fixture(scope="module")
def url(run):
    with serving(run) as address:
        yield address


def test_both_forms_give_the_answers_of_predict_and_the_outputs_of_the_saved_model(url, run):
    _, by_rows = ask(url, {"instances": TEXTS})
    assert_answers(by_rows["predictions"], tcv_keras.load(run).predict(TEXTS))
    _, by_columns = ask(url, {"inputs": {"text": TEXTS}})
    assert by_columns["outputs"]["label"] == [each["label"] for each in by_rows["predictions"]]

    _, described = ask(url, ending="/metadata")
    signatures = tf.saved_model.load(run / "saved_model" / "1").signatures
    for name, definition in described["metadata"]["signature_def"]["signature_def"].items():
        shapes = {
            key: [int(dim["size"]) for dim in each["tensor_shape"]["dim"]]
            for key, each in definition["outputs"].items()
        }
        assert shapes == {
            key: [size or -1 for size in each.shape] for key, each in signatures[name].structured_outputs.items()
        }
    assert ask(url, ending="/versions/1")[1]["model_version_status"][0]["state"] == "AVAILABLE"


@pytest.mark.parametrize("signature", ["serving_default", "vector", "concepts"])
def test_the_kits_client_works_unchanged(url, signature):
    command = [sys.executable, ROOT / "export/rest_client.py", f"--url={url.geturl()}", f"--signature={signature}"]
    printed = subprocess.check_output([*command, *TEXTS[:2]], text=True, env={"no_proxy": "*"})
    first, _ = map(json.loads, printed.splitlines())
    wanted = {
        "serving_default": lambda: first["label"] == "printing",
        "concepts": lambda: "printer" in first["concepts"],
    }
    assert wanted.get(signature, lambda: isinstance(first[0], float))()


def test_bad_large_and_slow_requests_get_an_error_and_harm_no_other(url):
    with connection(url) as slow, connection(url) as large, connection(url) as garbled:
        for open_one, length in ((slow, 100), (large, MOST_BYTES + 1)):
            open_one.request("POST", url.path + ":predict", b'{"inst', {"Content-Length": str(length)})
        garbled.send(f"POST {SECRET}\r\n\r\n".encode())
        for body in (b"", b"\xff", b"[" * 100_000, [SECRET], {"instances": [3]}, {"instances": [SECRET] * 257}):
            status, answer = ask(url, body)
            assert (status, list(answer)) == (400, ["error"])
        assert ask(url, {"instances": ["a"]}, "/versions/9:predict")[0] == ask(url, ending="/nothing")[0] == 404
        assert ask(url, {"instances": ["\ud83d", {"b64": "/w=="}]})[0] == 200
        for open_one, status in ((large, 413), (slow, 408)):
            response = open_one.getresponse()
            assert (response.status, list(json.load(response))) == (status, ["error"])


def test_a_connection_that_never_finishes_its_headers_is_closed_and_one_that_has_asked_is_not(url):
    with connection(url) as kept, socket.create_connection((url.hostname, url.port), timeout=60) as silent:
        silent.sendall(b"GET /health HTTP/1.1\r\nHost: a")
        for is_first in (True, False):
            kept.request("GET", "/health")
            assert json.load(kept.getresponse())["model_version_status"][0]["state"] == "AVAILABLE"
            assert not is_first or silent.recv(1) == b""


def test_the_metrics_count_requests_and_answers_and_hold_no_text(url):
    def scraped():
        with connection(url) as open_one:
            open_one.request("GET", "/metrics")
            page = open_one.getresponse().read().decode()
        assert "Ottilie" not in page
        samples = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
        return collections.Counter({(each.name, *each.labels.values()): each.value for each in samples})

    before = scraped()
    assert [ask(url, {"instances": texts})[0] for texts in ([TEXTS[0], TEXTS[0], ""], [[SECRET]])] == [200, 400]
    ask(url, {"instances": [SECRET], "signature_name": "concepts"})
    wanted = {
        ("tcv_requests_total", "200"): 2,
        ("tcv_requests_total", "400"): 1,
        ("tcv_request_seconds_count",): 3,
        ("tcv_answers_total", "printing", ""): 2,
        ("tcv_answers_total", "", "empty"): 1,
    }
    assert wanted.items() <= (scraped() - before).items()


def test_a_long_text_holds_up_no_short_one_and_the_health_fails_with_the_model(tmp_path, capsys):
    has_begun, may_end, broken = threading.Event(), threading.Event(), []

    def outputs(_, rows):
        if len(rows[0][0]) > 10_000:
            has_begun.set()
            may_end.wait(60)
        return {"length": [len(text) / (not broken) for (text,) in rows]}

    def client():
        try:
            while "Listening" not in (printed := capsys.readouterr().out):
                time.sleep(0.05)
            url = urlsplit(printed.split()[-1])
            with ThreadPoolExecutor(1) as pool:
                long = pool.submit(ask, url, {"instances": ["x" * 20_000]})
                has_begun.wait(60)
                assert (ask(url, {"instances": ["ab"]}), long.done()) == ((200, {"predictions": [2]}), False)
                may_end.set()
            assert ask(url._replace(path="/health"), ending="")[0] == 200
            broken.append(True)
            assert ask(url._replace(path="/health"), ending="")[0] == 503
        finally:
            may_end.set()

    async def serve_and_ask():
        signatures = {"serving_default": Signature(("text",), {})}
        served = types.SimpleNamespace(version=1, signatures=signatures, outputs=outputs)
        running = asyncio.create_task(Server(tmp_path, "tcv", lambda _: served).run("127.0.0.1", 0))
        await asyncio.to_thread(client)
        running.cancel()

    asyncio.run(serve_and_ask())


@pytest.mark.parametrize("digits", ["YSB0ZQ==", "YSB0ZQ", "YSB0\nZQ==\n"])
def test_base64_is_read_as_serving_reads_it(digits):
    signatures = {"serving_default": Signature(("text",), {})}
    assert Request.read(json.dumps({"instances": [{"b64": digits}]}).encode(), signatures).rows == [("a te",)]
    for wrong in (f"!{digits}", "YSB0Z", 7):
        with pytest.raises(InputError):
            Request.read(json.dumps({"instances": [{"b64": wrong}]}).encode(), signatures)


def test_a_new_version_is_taken_up_while_every_request_is_answered(url, run):
    def labels_until_declined(_):
        labels, deadline = [], time.monotonic() + 300
        while "" not in labels and time.monotonic() < deadline:
            status, answer = ask(url, {"instances": [TEXTS[0], "zzqx"]})
            assert (status, answer["predictions"][0]["label"]) == (200, "printing")
            labels.append(answer["predictions"][1]["label"])
            time.sleep(0.2)
        return labels

    with ThreadPoolExecutor(3) as pool:
        found = pool.map(labels_until_declined, range(3))
        tcv_keras.load(run).export(threshold=0.5)
        assert all(labels[0] and not labels[-1] for labels in found)
    assert ask(url, ending="")[1]["model_version_status"][0]["version"] == "2"


def test_a_run_whose_files_arrive_slowly_is_taken_up_once_it_is_whole(url, run):
    def version():
        return ask(url, ending="")[1]["model_version_status"][0]["version"]

    before, whole = version(), (run / "model.keras").read_bytes()
    (run / "model.keras").write_bytes(whole[:1000])
    shutil.copytree(run / "saved_model" / "1", run / "saved_model" / "7")
    time.sleep(4)
    assert version() == before
    (run / "model.keras").write_bytes(whole)
    deadline = time.monotonic() + 300
    while version() != "7":
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_a_tflite_file_is_served_and_predicted_from_without_tensorflow(run, tmp_path):
    model, file = tcv_keras.load(run), tmp_path / "model.tflite"
    model.export(file, threshold=0.5)
    expected = model.predict(TEXTS, threshold=0.5)
    with serving(file) as url:
        whole = file.read_bytes()
        file.write_bytes(whole[:1000])  # A damaged new version leaves the old one in place.
        time.sleep(2)
        assert_answers(ask(url, {"instances": TEXTS})[1]["predictions"], expected)
        file.write_bytes(whole)
        assert_refused(run_command("serve", f"--run={file}", f"--port={url.port}", check=False), "another --port")

    traced = user_environment() | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run_command("predict", f"--run={file}", "--top=2", *TEXTS, env=traced)
    assert "tensorflow" not in done.stderr
    for found, answer in zip(map(json.loads, done.stdout.splitlines()), expected, strict=True):
        assert len(found.pop("runners_up")) == 1
        assert found == answer | {"probability": pytest.approx(answer["probability"], abs=1e-4)}
    assert_refused(run_command("predict", f"--run={file}", "--explain", "a", check=False), "needs a run folder")
    file.write_bytes(whole[:1000])
    assert_refused(run_command("predict", f"--run={file}", "a", check=False), "damaged")


def test_pairs_need_their_inputs_by_name():
    signatures = {"serving_default": Signature(("text_a", "text_b"), {})}
    for body in ('{"instances": [{"text_b": "y", "text_a": "x"}]}', '{"inputs": {"text_a": ["x"], "text_b": ["y"]}}'):
        assert Request.read(body.encode(), signatures).rows == [("x", "y")]
    for body in ('{"instances": ["x"]}', '{"inputs": {"text_a": ["x"], "text_b": ["y", "z"]}}'):
        with pytest.raises(InputError):
            Request.read(body.encode(), signatures)


def test_concurrent_requests_share_a_batch_and_a_large_or_failing_one_holds_up_no_other():
    batches = []

    def outputs(signature, rows):
        batches.append([text for (text,) in rows])
        return {"inverse": [1 / len(text) for (text,) in rows]}

    async def ask_all(*requests):
        batcher, served = Batcher(), types.SimpleNamespace(outputs=outputs)
        asked = (batcher.outputs(served, "any", [(text,) for text in texts]) for texts in requests)
        return await asyncio.gather(*asked, return_exceptions=True)

    assert asyncio.run(ask_all(["a"], ["bb", "cccc"])) == [{"inverse": [1]}, {"inverse": [0.5, 0.25]}]
    assert batches == [["a", "bb", "cccc"]]
    good, bad = asyncio.run(ask_all(["a"], [""]))
    assert (good, type(bad)) == ({"inverse": [1]}, ZeroDivisionError)
    batches.clear()
    large, _ = asyncio.run(ask_all(["x" * 4000] * 3, ["a"]))
    assert (len(large["inverse"]), batches[1]) == (3, ["a"])
