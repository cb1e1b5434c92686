"""A run's TFLite files against its SavedModel on a task's test data, and the SavedModel's speed and memory."""

import concurrent.futures
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import common
import numpy as np
import psutil
import tensorflow as tf

import tcv_keras
from tcv_keras.data.splits import split_dataset
from tcv_keras.data.tasks import load_task
from tcv_keras.scoring.metrics import indicator
from tcv_keras.text.tokens import as_strings

_THREADS = 8
_BATCH = 64


def serving_load(serve: tf.types.experimental.Callable, texts: Sequence[str], requests: int) -> None:
    def ask(start: int, count: int = 1) -> None:
        serve(text=as_strings([texts[(start + offset) % len(texts)] for offset in range(count)]))

    ask(0, _BATCH)
    single = [common.timed(lambda row=row: ask(row))[1] for row in range(len(texts))]
    _, seconds = common.timed(lambda: [ask(batch * _BATCH, _BATCH) for batch in range(100)])
    common.report(
        "saved_model", median_ms=1000 * statistics.median(single), batched_texts_a_second=round(100 * _BATCH / seconds)
    )
    resident = []
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        for _ in range(10 if requests else 0):
            list(
                pool.map(lambda thread: [ask(row) for row in range(thread, requests // 10, _THREADS)], range(_THREADS))
            )
            resident.append(round(psutil.Process().memory_info().rss / 1e6))
    common.report("saved_model under load", requests=requests, threads=_THREADS, resident_mb_after_each_tenth=resident)


def main(folder: Path) -> None:
    options = common.arguments(
        __doc__, run="runs/mr", task="mr", stride=1, requests=100_000, files="none,int8,portable,5"
    )
    trained = tcv_keras.load(options.run)
    model = trained.keras_model
    test = split_dataset(load_task(options.task, options.data_dir)).test
    test = test.take(range(0, len(test), options.stride))
    columns = dict(zip(model.text_inputs, [test.texts, test.texts_b], strict=False))
    served = tf.saved_model.load(str(trained.run / "saved_model" / "1"))
    serve = served.signatures["serving_default"]
    expected = serve(**{name: as_strings(texts) for name, texts in columns.items()})[model.main_output].numpy()
    rows = json.dumps(list(zip(*columns.values(), strict=True)))

    for file in filter(None, options.files.split(",")):
        path = folder / f"{file}.tflite"
        megabytes = float(file) if file[0].isdigit() else None
        trained.export(path, "tflite", "none" if file == "none" else "int8", megabytes, portable=file == "portable")
        command = [sys.executable, Path(__file__).with_name("tflite_alone.py"), path]
        result = json.loads(subprocess.run(command, input=rows, text=True, capture_output=True, check=True).stdout)
        found = np.array(result.pop("outputs"))
        if model.main_output == "probabilities":
            truth = indicator(test.labels or (), trained.labels).argmax(1)
            result["same_label"] = np.mean(found.argmax(1) == expected.argmax(1))
            result["accuracy"], result["saved_model_accuracy"] = (
                np.mean(each.argmax(1) == truth) for each in (found, expected)
            )
        elif model.main_output == "vector":
            result["lowest_cosine"] = (found * expected).sum(axis=1)[expected.any(axis=1)].min()
        else:
            result["largest_score_difference"] = np.abs(found - expected).max()
        common.report(f"tflite {file}", texts=len(test), size_mb=path.stat().st_size / 1e6, **result)
    if model.main_output == "probabilities":
        serving_load(serve, test.texts, options.requests)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
