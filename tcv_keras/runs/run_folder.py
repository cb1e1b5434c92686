"""The run folder. A run is finished once it has metrics.json, which is written last."""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tcv_keras import migrations
from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.files.atomic import staged, write_json
from tcv_keras.files.cache import cache_dir, value_digest

FORMAT_VERSION = migrations.RUN_VERSION
CONFIG, METRICS, MODEL, DEV, PROGRESS = "config.json", "metrics.json", "model.keras", "dev.json", "progress"
SEEN, EXPORTS = "seen.npy", "exports.json"
_OWN = (
    METRICS,
    MODEL,
    DEV,
    PROGRESS,
    SEEN,
    EXPORTS,
    "logs",
    "report.html",
    "vectors.txt",
    "saved_model",
    "model.tflite",
    "portable.tflite",
    "portable.tflite.json",
    CONFIG,
)
_MOST_DEV_ROWS, _MOST_DEV_CHARACTERS = 2000, 2_000_000


def read_run(run: Path, name: str) -> Any:
    """One of a finished run's JSON files, in the newest format."""
    if not (run / CONFIG).is_file():
        raise InputError(f"{run} is not a run folder: it has no {CONFIG}. Give the folder that `tcv train` wrote.")
    if not (run / METRICS).is_file():
        raise InputError(f"The run in {run} is not finished. Repeat its training command to resume it.")
    try:
        config = json.loads((run / CONFIG).read_bytes())
        if (version := config["format_version"]) <= FORMAT_VERSION:
            current = migrations.upgraded(config, version, migrations.RUN_STEPS)
            return current if name == CONFIG else json.loads((run / name).read_bytes())
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(run, name) from error
    raise InputError(f"{run} was trained by a newer tcv_keras. Upgrade to open it.")


def damaged(run: Path, name: str) -> InputError:
    return InputError(f"{run / name} is damaged or missing. Copy the run again, or train it again with --overwrite.")


def write_dev(run: Path, dev: Examples) -> None:
    """Keeps development texts, evenly spread, for exports to check themselves on."""
    stride = 1 + max(len(dev) // (_MOST_DEV_ROWS + 1), sum(map(len, dev.all_texts)) // _MOST_DEV_CHARACTERS)
    kept = dev.take(range(0, len(dev), stride))
    write_json(run / DEV, {name: column and list(column) for name, column in vars(kept).items()})


def read_dev(run: Path) -> Examples:
    dev = Examples(**read_run(run, DEV))
    return dataclasses.replace(dev, labels=dev.labels and list(map(tuple, dev.labels)))


def fingerprints(*parts: Examples) -> np.ndarray:
    return np.unique(np.fromiter(itertools.chain(*(part.fingerprints() for part in parts)), np.int64))


def write_seen(run: Path, *parts: Examples) -> None:
    """Records which texts the model learned from, so that it never teaches a student that is tested on them."""
    with staged(run / SEEN) as draft:
        np.save(draft, fingerprints(*parts))


def read_seen(run: Path) -> np.ndarray:
    try:
        return np.load(run / SEEN)
    except (OSError, ValueError, EOFError) as error:
        raise damaged(run, SEEN) from error


def record_export(run: Path, name: str, arguments: dict[str, Any]) -> None:
    """Notes how the export of this name was made, so that an update can make it again."""
    with filelock.FileLock(cache_dir("locks") / value_digest(["exports", str(run.resolve())])[:20]):
        write_json(run / EXPORTS, read_exports(run) | {name: arguments})


def read_exports(run: Path) -> dict[str, dict[str, Any]]:
    """The arguments of each export that is still in the run."""
    recorded = read_run(run, EXPORTS) if (run / EXPORTS).exists() else {}
    try:
        return {name: dict(arguments) for name, arguments in recorded.items() if (run / name).exists()}
    except (AttributeError, TypeError, ValueError) as error:
        raise damaged(run, EXPORTS) from error


def identity(config: dict[str, Any]) -> str:
    """What must be equal for one run to continue another, or for two workers to share one."""
    return value_digest([config.get("settings"), config.get("checksums")])


def free_folder(stem: Path, config: dict[str, Any]) -> Path:
    """The first of STEM, STEM-2, ... that is unused or holds this very run unfinished."""
    candidates = itertools.chain([stem], (Path(f"{stem}-{number}") for number in itertools.count(2)))
    return next(
        out for out in candidates if not out.exists() or (_continues(out, config) and not (out / METRICS).exists())
    )


def refuse_to_overwrite(out: Path, overwrite: bool) -> None:
    """Raises `InputError` if `out` holds something that training must not replace."""
    ours = "tcv_keras" in _config_of(out).get("versions", ()) or ((out / MODEL).exists() and (out / DEV).exists())
    if out.is_file() or (not ours and any(not path.name.startswith(".staging-") for path in out.glob("*"))):
        raise InputError(f"{out} holds files that are not a run. Choose a new or empty folder for --out.")
    if (out / METRICS).exists() and not overwrite:
        raise InputError(f"{out} already holds a finished run. Choose another --out, or add --overwrite.")


def refuse_as_update(out: Path, run: Path, overwrite: bool) -> None:
    """As `refuse_to_overwrite`, for a run that is made from `run`."""
    if out.resolve().is_relative_to(run.resolve()):
        raise InputError(f"An update leaves {run} as it is. Choose another --out, outside that folder.")
    refuse_to_overwrite(out, overwrite)


@contextlib.contextmanager
def working_folder(out: Path, config: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Yields the folder to train in, with any progress of the same run. A finished run stays until replaced."""
    lock = filelock.FileLock(cache_dir("locks") / value_digest(["run", str(out.resolve())])[:20], blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is training in {out}. Wait for it, or choose another --out.") from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
        refuse_to_overwrite(out, overwrite)
        out = out.resolve()
        replacement, replaced = (out.with_name(f"{out.name}.{suffix}") for suffix in ("new", "replaced"))
        swapping = (out / METRICS).exists() or (not out.exists() and _continues(replacement, config))
        work = replacement if swapping else out
        refuse_to_overwrite(work, overwrite=True)
        if (work / CONFIG).exists() and not _continues(work, config):
            if not overwrite and any(work.glob(f"{PROGRESS}/*/*")):
                raise InputError(
                    f"{work} holds an unfinished run with other settings or data, or of another version. "
                    "Repeat its command to resume it, or add --overwrite."
                )
            _remove_run(work)
        write_json(work / CONFIG, {"format_version": FORMAT_VERSION, **config})
        yield work
        for leftover in [work / PROGRESS, *work.rglob(".staging-*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        if swapping:
            if out.exists():
                refuse_to_overwrite(replaced, overwrite=True)
                _carry_over(out, work)
                shutil.rmtree(replaced, ignore_errors=True)
                out.rename(replaced)
            work.rename(out)
            shutil.rmtree(replaced, ignore_errors=True)


def drop_working_files(result: Path) -> None:
    """Deletes the shards and weights beside a finished trial's result, which can be larger than the corpus."""
    for path in list(result.parent.rglob("*")):
        if path != result and path.is_file():
            path.unlink()


def _remove_run(folder: Path) -> None:
    for path in map(folder.joinpath, _OWN):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _carry_over(old: Path, new: Path) -> None:
    """Moves the user's own files to the run that replaces theirs. Exports of the old model go with that model."""
    for path in old.iterdir():
        if path.name not in _OWN and not path.name.startswith(".staging-"):
            path.rename(new / path.name)


def _config_of(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _continues(folder: Path, config: dict[str, Any]) -> bool:
    return identity(_config_of(folder)) == identity(config)
