"""The CPU time and the sizes of everyday commands, beside those of another checkout of the project.

`--baseline` is that checkout, such as one from `git worktree add ../before b83177e`. Every command is a process of its
own on one thread, and finds its downloads and WordNet in the cache. Each result is one JSON line.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tcv_keras.files.cache import disk_size

ROOT = Path(__file__).parents[1]
_THREADS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_TEXT = "My new card has not come yet"


def cpu_seconds(checkout: Path, *arguments: object) -> float:
    command, limits = [sys.executable, "-m", "tcv_keras", *map(str, arguments)], dict.fromkeys(_THREADS, "1")
    process = subprocess.Popen(command, cwd=checkout, env=os.environ | limits, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed in {checkout}.")
    return usage.ru_utime + usage.ru_stime


def costs(checkout: Path, data_dir: Path, scratch: Path) -> Iterator[tuple[str, float]]:
    """Yields one cost at a time, so that two checkouts can take turns and meet the machine in the same state."""
    bank, run, file, data = data_dir / "banking77", scratch / "run", scratch / "model.tflite", f"--data_dir={data_dir}"
    merged = f"--kb=wordnet,{ROOT / 'examples/products.csv'}"
    for kb in ("--kb=wordnet", merged):
        cpu_seconds(checkout, "conceptualize", kb, data, _TEXT)
    training = f"--data={bank / 'train_10shot.csv'}", f"--test_data={bank / 'test.csv'}"
    yield "train Banking77", cpu_seconds(checkout, "train", *training, data, f"--out={run}")
    yield "run folder, MB", disk_size(run) / 1e6
    one_text = min(cpu_seconds(checkout, "predict", f"--run={run}", _TEXT) for _ in range(3))
    yield "predict one text", one_text
    yield "predict 3,080 texts", cpu_seconds(checkout, "predict", f"--run={run}", f"--data={bank / 'test.csv'}")
    yield "update", cpu_seconds(checkout, "update", f"--run={run}", merged, data, f"--out={scratch / 'updated'}")
    yield "export a SavedModel", cpu_seconds(checkout, "export", f"--run={run}", f"--out={scratch / 'served'}")
    yield "export TFLite", cpu_seconds(checkout, "export", f"--run={run}", f"--out={file}")
    yield "TFLite file, MB", disk_size(file) / 1e6
    yield "predict from TFLite", cpu_seconds(checkout, "predict", f"--run={file}", _TEXT)
    yield "train MR", cpu_seconds(checkout, "train", "--task=mr", data, f"--out={scratch / 'mr'}")
    yield "MR accuracy, %", 100 * json.loads((scratch / "mr/metrics.json").read_bytes())["test"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, required=True)
    parser.add_argument("--data_dir", type=Path, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        sides = (
            costs(checkout, options.data_dir.resolve(), Path(scratch))
            for checkout, scratch in ((options.baseline, first), (ROOT, second))
        )
        for (name, before), (_, now) in zip(*sides, strict=True):
            figures = {"baseline": round(before, 2), "now": round(now, 2), "share": round(now / before, 3)}
            print(json.dumps({"name": name} | figures), flush=True)


if __name__ == "__main__":
    main()
