"""What a trial saves as it goes, so that it can resume."""

import contextlib
import dataclasses
import io
import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.files.cache import cache_dir
from tcv_keras.files.writing import staged
from tcv_keras.training import devices

Epoch = dict[str, float]


def log_epoch(number: int, epochs: int, values: Epoch) -> None:
    scores = ", ".join(f"{key.replace('_', ' ')} {value:.4f}" for key, value in values.items())
    logging.getLogger(__name__).info("Epoch %d of %d: %s", number, epochs, scores)


@dataclasses.dataclass(frozen=True)
class TrainingProgress:
    """Where a trial keeps its progress, and who hears of each epoch. By default, nowhere and nobody."""

    folder: Path | None = None
    on_epoch: Callable[[int, int, Epoch], None] = lambda number, epochs, metrics: None
    started: float = dataclasses.field(default_factory=time.monotonic)  # From when a time budget counts.

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for working files, which outlives an interruption if the progress has one."""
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
