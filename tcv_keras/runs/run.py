"""Reads the files of a run folder. A run is finished once it has metrics.json, which is written last."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.files.writing import staged, write_json
from tcv_keras.stored import migrations

FORMAT_VERSION = migrations.RUN_VERSION
CONFIG, METRICS, MODEL, DEV, PROGRESS = "config.json", "metrics.json", "model.keras", "dev.json", "progress"
SEEN, EXPORTS, HELD_OUT, SAVED_MODEL = "seen.npy", "exports.json", "held_out.json", "saved_model"
_MOST_DEV_ROWS, _MOST_DEV_CHARACTERS = 2000, 2_000_000


def read_run(run: Path, name: str) -> Any:
    """One of a finished run's JSON files, in the newest format."""
    if not (run / CONFIG).is_file():
        raise InputError(f"{run} is not a run folder: it has no {CONFIG}. Give the folder that `tcv train` wrote.")
    if not (run / METRICS).is_file():
        raise InputError(f"The run in {run} is not finished. Repeat its training command to resume it.")
    config = read_json(run, CONFIG)
    try:
        if (version := config["format_version"]) <= FORMAT_VERSION:
            return (
                migrations.upgraded(config, version, migrations.RUN_STEPS) if name == CONFIG else read_json(run, name)
            )
    except (KeyError, TypeError) as error:
        raise damaged(run, CONFIG) from error
    raise InputError(f"{run} was trained by a newer tcv_keras. Upgrade to open it.")


def read_json(run: Path, name: str) -> Any:
    try:
        return json.loads((run / name).read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(run, name) from error


def damaged(run: Path, name: str) -> InputError:
    return InputError(f"{run / name} is damaged or missing. Copy the run again, or train it again with --overwrite.")


def write_dev(run: Path, dev: Examples) -> None:
    """Keeps development texts, evenly spread, for exports to check themselves on."""
    stride = 1 + max(len(dev) // (_MOST_DEV_ROWS + 1), sum(map(len, dev.all_texts)) // _MOST_DEV_CHARACTERS)
    write_json(run / DEV, dev.take(range(0, len(dev), stride)).as_json())


def read_dev(run: Path) -> Examples:
    return Examples.from_json(read_run(run, DEV))


def fingerprints(*parts: Examples) -> np.ndarray:
    return np.unique(np.fromiter(itertools.chain(*(part.fingerprints() for part in parts)), np.int64))


def write_seen(run: Path, *parts: Examples) -> None:
    """Records which texts the model learned from, so that neither it nor a student of it is scored on them."""
    with staged(run / SEEN) as draft:
        np.save(draft, fingerprints(*parts))


def read_seen(run: Path) -> np.ndarray:
    try:
        return np.load(run / SEEN)
    except (OSError, ValueError, EOFError) as error:
        raise damaged(run, SEEN) from error


def read_exports(run: Path) -> dict[str, dict[str, Any]]:
    """The arguments of each export that is still in the run."""
    recorded = read_json(run, EXPORTS) if (run / EXPORTS).exists() else {}
    try:
        inside = [name for name in recorded if (run / name).resolve().is_relative_to(run.resolve())]
        return {name: dict(recorded[name]) for name in inside if (run / name).exists()}
    except (AttributeError, TypeError, ValueError) as error:
        raise damaged(run, EXPORTS) from error


def saved_model_versions(base: Path) -> list[int]:
    """The numbers of the versions in a folder that TF Serving watches, in order."""
    return sorted(int(path.name) for path in base.glob("[0-9]*") if path.name.isdecimal())
