"""The CPU time, memory and sizes of everyday commands, beside those of another checkout of the project.

`--baseline` is that checkout, such as one from `git worktree add ../before b83177e`. Every command is a process of its
own on one thread, and finds its downloads and WordNet in the cache. The labels are the zoo's first draw of Banking77.
The two checkouts take turns, so that they meet the machine in the same state. Each result is one JSON line.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import psutil

from tcv_keras.files.cache import disk_size

ROOT = Path(__file__).parents[1]
_THREADS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_TEXT = "My new card has not come yet"
_VERSIONS = 5


def start(checkout: Path, *arguments: object, stdout: int = subprocess.DEVNULL) -> subprocess.Popen:
    environment = os.environ | dict.fromkeys(_THREADS, "1") | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-m", "tcv_keras", *map(str, arguments)]
    return subprocess.Popen(command, cwd=checkout, env=environment, stdout=stdout, text=True)


def usage(checkout: Path, *arguments: object) -> resource.struct_rusage:
    process = start(checkout, *arguments)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(process.args)} failed in {checkout}.")
    return used


def cpu_seconds(checkout: Path, *arguments: object) -> float:
    return sum(usage(checkout, *arguments)[:2])


def serving_memory(checkout: Path, run: Path) -> float:
    """The server's resident memory in MB, once it has taken up and answered from several new versions of the run."""
    with start(checkout, "serve", f"--run={run}", "--port=0", stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for version in range(2, 2 + _VERSIONS):
                (run / "saved_model" / str(version - 1)).rename(run / "saved_model" / str(version))
                while json.load(urllib.request.urlopen(url))["model_version_status"][0]["version"] != str(version):
                    time.sleep(0.2)
                urllib.request.urlopen(f"{url}:predict", json.dumps({"instances": [_TEXT] * 32}).encode()).close()
            time.sleep(3)  # The server gives the old version's memory back after a moment.
            return psutil.Process(server.pid).memory_info().rss / 1e6
        finally:
            server.terminate()


def costs(checkout: Path, data_dir: Path, labels: Path, scratch: Path) -> Iterator[tuple[str, float]]:
    test, run, data = data_dir / "banking77/test.csv", f"--run={scratch / 'run'}", f"--data_dir={data_dir}"
    merged, file = f"--kb=wordnet,{ROOT / 'examples/products.csv'}", scratch / "model.tflite"
    for kb in ("--kb=wordnet", merged):
        usage(checkout, "conceptualize", kb, data, _TEXT)
    training = f"--data={labels}", f"--test_data={test}", data, f"--out={scratch / 'run'}"
    yield "train", cpu_seconds(checkout, "train", *training)
    yield "run folder, MB", disk_size(scratch / "run") / 1e6
    one_text = [usage(checkout, "predict", run, _TEXT) for _ in range(3)]
    yield "predict one text", statistics.median(sum(used[:2]) for used in one_text)
    yield "predict one text, peak MB", statistics.median(used.ru_maxrss for used in one_text) * 1024 / 1e6
    yield "predict 3,080 texts", cpu_seconds(checkout, "predict", run, f"--data={test}")
    yield "export TFLite", cpu_seconds(checkout, "export", run, "--threshold=0.8", f"--out={file}")
    yield "TFLite file, MB", disk_size(file) / 1e6
    yield (
        "export a page",
        cpu_seconds(checkout, "export", run, "--threshold=0.8", "--format=web", f"--out={scratch / 'web'}"),
    )
    yield "update", cpu_seconds(checkout, "update", run, merged, data, f"--out={scratch / 'updated'}")
    yield "serve after five versions, MB", serving_memory(checkout, scratch / "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, required=True)
    parser.add_argument("--data_dir", type=Path, required=True)
    options = parser.parse_args()
    data_dir = options.data_dir.resolve()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        labels = Path(first) / "labels.csv"
        # A child's peak memory counts its parent's, so the process that imports TensorFlow to draw is another.
        drawing = [sys.executable, Path(__file__).with_name("draws.py"), f"--data_dir={data_dir}", f"--out={labels}"]
        subprocess.run(drawing, check=True)
        checkouts = (options.baseline.resolve(), first), (ROOT, second)
        sides = (costs(checkout, data_dir, labels, Path(scratch)) for checkout, scratch in checkouts)
        for (name, before), (_, now) in zip(*sides, strict=True):
            figures = {"baseline": round(before, 2), "now": round(now, 2), "share": round(now / before, 3)}
            print(json.dumps({"name": name} | figures), flush=True)


if __name__ == "__main__":
    main()
