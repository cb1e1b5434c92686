"""Texts a second from raw text: a run's TFLite file, and ONNX Runtime in dynamic int8 with the `tokenizers` library.

Both sides have all-MiniLM-L6-v2, and answer Banking77's test texts. `--run` must have been trained with that
`--encoder`. ONNX Runtime gets the best of several ways to batch the texts and to use the threads. It stops at the mean
of the states, and our side goes on to the whole answer. Each result is one JSON line, with the median of five turns.
"""

import argparse
import concurrent.futures
import functools
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tcv_keras
from tcv_keras.data.user_files import stream_texts

_MODEL = "Xenova/all-MiniLM-L6-v2"  # Its quantised file was made with ONNX Runtime's `quantize_dynamic`.
_BATCH_SIZES, _TURNS = (8, 16, 32, 64), 5


def onnx_side(batch_size: int, threads_an_op: int, workers: int) -> Callable[[Sequence[str]], object]:
    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads_an_op, 1
    session = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model_quantized.onnx"), options)

    def encode(rows: list[list[int]]) -> np.ndarray:
        ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
        mask = (ids > 0).astype(np.int64)
        (states,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        return (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)

    def answer(texts: Sequence[str]) -> object:
        rows = sorted((tokenizer.encode(text, padding=None).ids for text in texts), key=len)
        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            return list(pool.map(encode, (rows[at : at + batch_size] for at in range(0, len(rows), batch_size))))

    return answer


def texts_a_second(answer: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    start = time.perf_counter()
    answer(texts)
    return len(texts) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--data_dir", type=Path, required=True)
    options = parser.parse_args()
    rows = stream_texts(str(options.data_dir / "banking77/test.csv"), tcv_keras.Columns(), pairs=False)
    texts, model = [text for (text,) in rows], tcv_keras.load(options.run)
    for threads in (1, 2):
        os.environ["OMP_NUM_THREADS"] = str(threads)
        ways = [(size, *split) for size, split in itertools.product(_BATCH_SIZES, {(threads, 1), (1, threads)})]
        best = max(ways, key=lambda way: texts_a_second(onnx_side(*way), texts[::3]))
        speed = functools.partial(texts_a_second, texts=texts)
        turns = [(speed(peer), speed(model.predict)) for peer in [onnx_side(*best)] * _TURNS]
        theirs, ours = map(statistics.median, zip(*turns, strict=True))
        figures = {"onnx_runtime": round(theirs), "tcv_keras": round(ours), "share": round(ours / theirs, 2)}
        print(json.dumps({"threads": threads, "batch_size": best[0], "workers": best[2]} | figures), flush=True)


if __name__ == "__main__":
    main()
