"""Lists the files of a run folder that the package wrote. Replacing a run touches these, and none of the user's."""

import contextlib
import glob
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock

from tcv_keras.files.cache import lock_file
from tcv_keras.files.writing import write_json
from tcv_keras.runs.run import (
    ANSWERS,
    CONFIG,
    DEV,
    EXPORTS,
    FAST_FILE,
    HELD_OUT,
    LEARNED,
    METRICS,
    MODEL,
    SAVED_MODEL,
    SEEN,
    run_file,
)

FILES = "files.json"

_SAVED_MODEL = ("", "assets", "assets.extra", "variables", "saved_model.pb", "fingerprint.pb", "variables/variables.*")
_SAVED_MODEL_EXTRAS = ("assets.extra/labels.json", "assets.extra/tf_serving_warmup_requests")
_LOGS = [folder + file for folder in ("", "fold-*-seed-*/", "concepts/") for file in ("", "events.out.tfevents.*")]
_PROJECTOR = ("concept_names.tsv", "concept_vectors.tsv", "projector_config.pbtxt")
_WRITTEN_BY_TRAINING = (
    *(CONFIG, METRICS, MODEL, DEV, HELD_OUT, ANSWERS, SEEN, EXPORTS, FILES, "report.html", "vectors.txt"),
    *(f"logs/{name}" for name in (*_LOGS, *_PROJECTOR)),
    *(f"{SAVED_MODEL}/[0-9]*/{name}" for name in (*_SAVED_MODEL, *_SAVED_MODEL_EXTRAS)),
)
_PAGE_OF_VERSION_2 = (
    *("", "index.html", "page.css", "page.js", "tcv.js", "tcv-worker.js", "model.tflite", "model.tflite.json"),
    *("litert", "litert/**/*"),
)


def own_files(run: Path) -> set[str]:
    """The run's files and folders, by their paths within it.

    A run that is unfinished, or older than version 3, has no list of them. They are then known by their names.
    """
    if not (run / FILES).exists():
        of_this_version = [] if (run / METRICS).exists() else [FAST_FILE, LEARNED]
        return _matching(run, [*_WRITTEN_BY_TRAINING, *of_this_version, *_older_exports(run)])
    with run_file(run, FILES) as file:
        return {_inside(name) for name in json.loads(file.read_bytes())}


def recorded_exports(run: Path) -> dict[str, dict[str, Any]]:
    """The arguments of each export that is still in the run, by its path."""
    with run_file(run, EXPORTS) as file:
        recorded = json.loads(file.read_bytes()) if file.exists() else {}
        return {name: dict(arguments) for name, arguments in recorded.items() if (run / _inside(name)).exists()}


def _inside(name: str) -> str:
    """A run may come from somebody else, so its records must not be able to name anything outside it."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(name)
    return name


def write_list(run: Path, names: Iterable[str]) -> None:
    write_json(run / FILES, sorted({*names, FILES}))


def record_export(run: Path, target: Path, written: Iterable[Path], arguments: dict[str, Any]) -> None:
    """If an export is inside the run, notes its files, and how it was made so that an update can make it again."""
    run, target = run.resolve(), target.resolve()
    if not target.is_relative_to(run):
        return
    with filelock.FileLock(lock_file(["exports", str(run)])):
        paths = {each for path in map(Path.resolve, written) for each in (path, *path.parents) if run in each.parents}
        write_list(run, own_files(run) | {EXPORTS, *(path.relative_to(run).as_posix() for path in paths)})
        write_json(run / EXPORTS, recorded_exports(run) | {str(target.relative_to(run)): arguments})


def remove(run: Path, names: Iterable[str]) -> None:
    """Deletes the named files, and those of the named folders that are then empty."""
    for path in sorted(map(run.joinpath, names), reverse=True):
        if path.is_dir():
            with contextlib.suppress(OSError):  # A folder that holds files of the user's stays.
                path.rmdir()
        else:
            path.unlink(missing_ok=True)


def _older_exports(run: Path) -> list[str]:
    """Patterns for the files that `tcv export` wrote before runs listed them."""
    is_finished = (run / METRICS).exists()
    patterns = []
    for name in (
        {*map(glob.escape, recorded_exports(run)), "model.tflite", "portable.tflite", "web"} if is_finished else ()
    ):
        if any(run.glob(f"{name}/tcv-worker.js")):
            patterns += [f"{name}/{file}" for file in _PAGE_OF_VERSION_2]
        elif any(path.is_file() for path in run.glob(name)):
            patterns += [name, f"{name}.json"]
        else:
            patterns += [f"{name}/[0-9]*/{file}" for file in (*_SAVED_MODEL, *_SAVED_MODEL_EXTRAS)]
    return patterns


def _matching(run: Path, patterns: Iterable[str]) -> set[str]:
    return {path.relative_to(run).as_posix() for pattern in patterns for path in run.glob(pattern.rstrip("/"))}
