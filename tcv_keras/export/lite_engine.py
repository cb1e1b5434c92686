"""The engine that runs a TFLite file, in batches and on all cores. It needs no TensorFlow."""

import concurrent.futures
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tcv_keras.export.edge import EdgeModel
from tcv_keras.inference.engine import Arrays, Engine
from tcv_keras.inference.verdicts import REASONS, Threshold
from tcv_keras.process.threads import usable_cores
from tcv_keras.scoring.task import Pairs, Vectors, classes
from tcv_keras.startup import silenced
from tcv_keras.text.batching import batches, stretches, within_limit

# Beyond this, a call's tensors outgrow the processor's cache, and take more memory for no more speed.
_TEXTS_A_CALL, _CHARACTERS_A_CALL = 48, 1800


class LiteEngine(Engine):
    """`content` is the whole file. Only a run's own file has all that `observe`, `assess` and `vectors` need."""

    def __init__(self, content: bytes) -> None:
        with silenced():  # The first interpreter of a process announces its delegate.
            self.file = file = EdgeModel(content)
            file.run(*[""] * len(file.inputs))
        self.content, description = content, file.description
        if file.labels:
            self.task = classes(file.labels, file.multi_label)
        else:
            self.task = Pairs(tuple(description.get("score_range", ()))) if file.output == "score" else Vectors()

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return LiteEngine, (self.content,)

    def describe(self, threshold: Threshold) -> dict[str, Any]:
        return self.file.description | threshold.described

    def tensors(self, rows: Sequence[Sequence[str]], bar: tqdm | None = None) -> list[Arrays]:
        """The file's own outputs for each row. Texts of like length go into one call, since they are padded."""
        rows = [tuple(map(within_limit, row)) for row in rows]
        order = sorted(range(len(rows)), key=lambda at: sum(map(len, rows[at])))
        calls = list(batches((rows[at] for at in order), _TEXTS_A_CALL, _CHARACTERS_A_CALL))
        found: list[Arrays] = []
        # A pool that outlived the call would have no threads in a forked process.
        with concurrent.futures.ThreadPoolExecutor(usable_cores()) as pool:
            for outputs in (pool.map if calls[1:] else map)(self.file.batch, calls):
                found += outputs
                if bar is not None:
                    bar.update(len(outputs))
        return [found[at] for at in np.argsort(order)]

    def observe(self, rows: Sequence[Sequence[str]]) -> list[Arrays]:
        found = self.tensors(rows)
        for own in found if self.file.labels else ():
            own |= {f"is_{cause}": own["reason"] == REASONS.index(cause) for cause in ("empty", "markup")}
        return found

    def assess(self, *columns: Sequence[str], progress: str | None = None) -> Arrays:
        """A classifier also gives its `vector` here."""
        names = [self.task.main_output, *(("familiarity", "vector") if self.file.labels else ())]
        return self._columns(names, columns, progress)

    def outputs(self, *columns: Sequence[str], **options: Any) -> np.ndarray:
        return self._columns([self.task.main_output], columns, options.get("progress"))[self.task.main_output]

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self._columns(["vector"], [texts], "Reading")["vector"]

    def _columns(self, names: Sequence[str], columns: Sequence[Sequence[str]], progress: str | None) -> Arrays:
        count, is_silent = len(columns[0]), None if progress else True

        def parts(bar: tqdm) -> Iterator[list[np.ndarray]]:
            # Even no texts give outputs of the right shape.
            for rows in stretches(zip(*columns, strict=True)) if count else [[("",) * len(columns)]]:
                found = self.tensors(rows, bar)
                yield [np.stack([own[name] for own in found])[:count] for name in names]

        with tqdm(total=count, desc=progress, unit="text", delay=3, leave=False, disable=is_silent) as bar:
            return dict(zip(names, map(np.concatenate, zip(*parts(bar), strict=True)), strict=True))
