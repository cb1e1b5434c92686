"""A finished run, and the files in its folder. A run is finished once it has metrics.json, which is written last."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.files import migrations
from tcv_keras.startup import load_tensorflow

if TYPE_CHECKING:
    from tcv_keras.inference.engine import Engine
    from tcv_keras.models.base import TextModel

CONFIG, METRICS, MODEL, DEV, PROGRESS = "config.json", "metrics.json", "model.keras", "dev.json", "progress"
ANSWERS, FAST_FILE, LEARNED = "held_out_answers.csv", "fast.tflite", "learned.json"
SEEN, EXPORTS, HELD_OUT, SAVED_MODEL = "seen.npy", "exports.json", "held_out.json", "saved_model"


class Run:
    """Opens a run folder of any format, without TensorFlow. `config` is brought up to date as it is read."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / CONFIG).is_file():
            raise InputError(
                f"{folder} is not a run folder: it has no {CONFIG}. Give the folder that `tcv train` wrote."
            )
        if not (self.folder / METRICS).is_file():
            raise InputError(f"The run in {folder} is not finished. Repeat its training command to resume it.")
        with run_file(self.folder, CONFIG) as file:
            stored = json.loads(file.read_bytes())
            if stored["format_version"] > migrations.RUN_VERSION:
                raise InputError(f"{folder} was trained by a newer tcv_keras. Upgrade to open it.")
            self.config: dict[str, Any] = migrations.upgraded(stored, stored["format_version"], migrations.RUN_STEPS)
        with run_file(self.folder, METRICS) as file:
            self.metrics: dict[str, Any] = json.loads(file.read_bytes())

    def load_model(self, copy: Path | None = None) -> "TextModel":
        """Loads the Keras model, from its own file or from a `copy`. No code in the folder is executed."""
        load_tensorflow()
        import keras

        from tcv_keras.models.base import TextModel

        with run_file(self.folder, MODEL) as file:
            model = keras.saving.load_model((copy or file).resolve(), compile=False, safe_mode=True)
            if not isinstance(model, TextModel):
                raise TypeError(type(model))
        return model

    def dev(self) -> Examples:
        """Some development texts, for exports to check themselves on."""
        with run_file(self.folder, DEV) as file:
            return Examples.from_json(json.loads(file.read_bytes()))

    def learned(self) -> Examples:
        """A sample of the training texts. A run from before version 0.4.0 has kept none."""
        with run_file(self.folder, LEARNED) as file:
            is_kept = self.config.get("keeps_training_texts")
            return Examples.from_json(json.loads(file.read_bytes())) if is_kept else Examples([])

    def has_learned(self, examples: Examples) -> np.ndarray:
        """A mask of the rows that the model learned or was calibrated on, and of their near copies."""
        return examples.repeats(self.seen())

    def seen(self) -> np.ndarray:
        """The `repeat_keys` of the learned and calibrating texts. Up to format 3, they are only the fingerprints."""
        with run_file(self.folder, SEEN) as file:
            return np.load(file)

    def held_out(self, engine: "Engine") -> HeldOut:
        """The answers that the model gave to held-out texts. An older run has no record, and needs its `engine`."""
        if self.config["format_version"] < 3:
            from tcv_keras.runs.older_runs import held_out_of

            return held_out_of(self.folder / MODEL, self.dev(), engine)
        with run_file(self.folder, HELD_OUT) as file:
            return HeldOut.from_json(json.loads(file.read_bytes()))


@contextlib.contextmanager
def run_file(folder: Path, name: str) -> Iterator[Path]:
    """Yields a file of a run, and turns a failure to make sense of it into an `InputError`."""
    try:
        yield folder / name
    except (InputError, ImportError, MemoryError):
        raise
    # A damaged file fails in zipfile, json, NumPy, h5py or Keras, each with types of its own.
    except Exception as error:
        raise InputError(
            f"{folder / name} is damaged or missing. "
            f"Copy the run again, or train it again with {option('overwrite', True)}."
        ) from error


def saved_model_versions(base: Path) -> list[int]:
    """The numbers of the versions in a folder that TF Serving watches, in order."""
    return sorted(int(path.name) for path in base.glob("[0-9]*") if path.name.isdecimal())
