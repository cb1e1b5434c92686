"""The checkpoints from which training resumes, and the result that it returns."""

import contextlib
import dataclasses
import io
import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.files.cache import cache_dir
from tcv_keras.files.writing import staged
from tcv_keras.models.base import TextModel
from tcv_keras.training import devices

Epoch = dict[str, float]


def log_epoch(number: int, epochs: int, values: Epoch) -> None:
    scores = ", ".join(f"{key.replace('_', ' ')} {value:.4f}" for key, value in values.items())
    logging.getLogger(__name__).info("Epoch %d of %d: %s", number, epochs, scores)


@dataclasses.dataclass(frozen=True)
class TrainingProgress:
    """The folder for a trial's checkpoints, and a callback for each epoch. By default it has neither."""

    folder: Path | None = None
    on_epoch: Callable[[int, int, Epoch], None] = lambda number, epochs, metrics: None
    started: float = dataclasses.field(default_factory=time.monotonic)  # A time budget counts from this moment.

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for working files, which outlives an interruption if the progress has a folder."""
        if self.folder:
            yield self.folder
        else:
            with tempfile.TemporaryDirectory(dir=cache_dir("spool")) as folder:
                yield Path(folder)

    def save(self, name: str, arrays: list[np.ndarray], state: object) -> None:
        if self.folder:
            with staged(self.folder / f"{name}.npz") as draft:
                np.savez(draft, *arrays, state=json.dumps(state))

    def load(self, name: str) -> tuple[list[np.ndarray], Any] | None:
        """What the chief last saved, on every worker."""
        path = self.folder and self.folder / f"{name}.npz"
        content = devices.join().from_chief(path.read_bytes() if path and path.exists() else b"")
        if not content:
            return None
        with np.load(io.BytesIO(content)) as stored:
            return [stored[f"arr_{index}"] for index in range(len(stored) - 1)], json.loads(str(stored["state"]))


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A `model` that has not seen the test rows, and a way to teach it those once they are scored.

    Args:
        history: What each epoch measured.
        learn_rest: Learns the rows that were cut out of the user's data, and returns the model to ship. It goes on
            from the weights of `model`, which must not be used afterwards.
        dev_answers: A classifier's `probabilities` and `familiarity` for the development rows, before it learned any.
        has_learned_dev: Whether `model` has learned the development rows already.
        accuracy_without_encoder: The development accuracy of the linear part, where that can answer alone.
        without_sources: For texts and each source of knowledge, how `model`'s logits would differ had it never had that
            source. Only a model whose network does not learn from the concepts can tell.
        test_answers: Like `dev_answers`, for checked test rows that `model` was fitted to.
    """

    model: TextModel
    history: list[Epoch] = dataclasses.field(default_factory=list)
    learn_rest: Callable[[], TextModel] | None = None
    dev_answers: dict[str, np.ndarray] | None = None
    has_learned_dev: bool = False
    accuracy_without_encoder: float | None = None
    without_sources: Callable[[Sequence[str]], dict[int, np.ndarray]] | None = None
    test_answers: dict[str, np.ndarray] | None = None
