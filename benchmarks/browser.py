"""A web export in Chromium: the time to load, the time for a text, and whether answering holds up the typing.

The page needs a runtime of its own (`--web_runtime`). The texts are the development texts of its run.
"""

import argparse
import functools
import http.server
import json
import shutil
import statistics
import threading
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tcv_keras.export.edge import EdgeModel
from tcv_keras.runs.run import Run

_TYPED_TEXTS = 5
_KEY_INTERVAL_MS = 60

_ANSWER = """async (rows) => {
  const model = await (await import("./tcv.js")).load();
  const results = [];
  for (const row of rows) {
    const began = performance.now();
    const { ranking, vector, score } = await model.predict(...row);
    const milliseconds = performance.now() - began;
    const byLabel = new Map(ranking?.map(({ label, probability }) => [label, probability]));
    const output = ranking ? model.description.labels.map((label) => byLabel.get(label)) : vector ? [...vector] : score;
    results.push([milliseconds, output]);
  }
  model.close();
  return results;
}"""
# For each key, the time from its press to the next frame.
_WATCH_KEYS = """() => {
  window.delays = [];
  addEventListener("keydown", (key) => requestAnimationFrame(() => delays.push(performance.now() - key.timeStamp)));
}"""


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default="runs/mr")
    parser.add_argument("--page", type=Path, help="Default: RUN/web.")
    parser.add_argument("--texts", type=int, default=100)
    flags = parser.parse_args()
    folder = flags.page or flags.run / "web"
    rows = list(zip(*Run(flags.run).dev().text_columns, strict=True))
    rows = rows[:: max(1, len(rows) // flags.texts)][: flags.texts]
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        start = time.perf_counter()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_selector("body:not([data-state=loading])")
        load_seconds = time.perf_counter() - start
        milliseconds, outputs = zip(*page.evaluate(_ANSWER, list(map(list, rows))), strict=True)
        page.evaluate(_WATCH_KEYS)
        for row in rows[:_TYPED_TEXTS]:
            for box, text in zip(page.locator("textarea").all(), row, strict=False):
                box.clear()
                box.press_sequentially(text[:100], delay=_KEY_INTERVAL_MS)
        delays = page.evaluate("delays")
    model = EdgeModel(folder / "model.tflite")
    figures = {
        "texts": len(rows),
        "load_seconds": load_seconds,
        "median_ms": statistics.median(milliseconds),
        "slowest_ms": max(milliseconds),
        "median_key_ms": statistics.median(delays),
        "slowest_key_ms": max(delays),
        "largest_difference_from_python": np.abs(np.array(outputs) - [model.run(*row)[0] for row in rows]).max(),
    }
    print(json.dumps({name: float(f"{value:.3g}") for name, value in figures.items()}))


if __name__ == "__main__":
    main()
