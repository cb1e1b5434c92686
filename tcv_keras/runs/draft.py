"""A run while it is being written, and how it takes the place of an earlier one."""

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

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.files.cache import lock_file, value_digest
from tcv_keras.files.migrations import RUN_VERSION
from tcv_keras.files.writing import inherit_permissions, staged, write_json
from tcv_keras.runs import own_files
from tcv_keras.runs.run import (
    CONFIG,
    DEV,
    HELD_OUT,
    LEARNED,
    METRICS,
    MODEL,
    PROGRESS,
    SAVED_MODEL,
    SEEN,
    saved_model_versions,
)

_MOST_DEV_ROWS, _MOST_DEV_CHARACTERS = 2000, 2_000_000
_REPLACEMENT = ".replacement"  # While a finished run is being replaced, the new one is written in this subfolder.


@dataclasses.dataclass(frozen=True)
class Draft:
    """The run's files are written to `folder`. That is `out`, unless `out` holds a finished run."""

    folder: Path
    out: Path

    @property
    def unnumbered_saved_model(self) -> Path:
        """Where the SavedModel waits, out of a server's sight, until the run is finished."""
        return self.folder / PROGRESS / SAVED_MODEL

    def keep_texts(self, dev: Examples, learned: Examples, held_out: HeldOut | None, seen: np.ndarray | None) -> None:
        """Writes what the methods of `Run` by these names read. A run without labels has only the first two."""
        for name, rows in ((DEV, dev), (LEARNED, learned)):
            stride = 1 + max(len(rows) // (_MOST_DEV_ROWS + 1), sum(map(len, rows.all_texts)) // _MOST_DEV_CHARACTERS)
            write_json(self.folder / name, rows.take(range(0, len(rows), stride)).as_json())
        if held_out is not None and seen is not None:
            (self.folder / HELD_OUT).write_text(json.dumps(held_out.as_json()), encoding="ascii")
            np.save(self.folder / SEEN, seen)

    def finish(self, metrics: dict[str, Any], after_version: int = 0) -> None:
        """Completes the run. Its SavedModel gets a higher number than any in `out`, and than `after_version`."""
        if self.unnumbered_saved_model.exists():  # An interrupted call may have moved the SavedModel already.
            version = 1 + max([after_version, *saved_model_versions(self.out / SAVED_MODEL)])
            _move(self.unnumbered_saved_model, self.folder / SAVED_MODEL / str(version))
        own_files.write_list(self.folder, own_files.own_files(self.folder) | {METRICS})
        write_json(self.folder / METRICS, metrics)
        for leftover in [self.folder / PROGRESS, *self.folder.rglob(".staging-*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        _install_replacement(self.out)


@contextlib.contextmanager
def drafting(out: Path, config: dict[str, Any], overwrite: bool) -> Iterator[Draft]:
    """Yields the draft to write, with any progress of the same run. An earlier run stays until this one is done."""
    lock = filelock.FileLock(lock_file(["run", str(out.resolve())]), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another process is training in {out}. Wait for it, or choose another {option('out')}."
        ) from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
        out = out.resolve()
        _install_replacement(out)
        refuse_to_overwrite(out, overwrite)
        folder = out / _REPLACEMENT if (out / METRICS).exists() else out
        if (folder / CONFIG).exists() and not _continues(folder, config):
            if not overwrite and any(folder.glob(f"{PROGRESS}/*/*")):
                advice = (
                    "with other settings or data. Repeat its command to resume it"
                    if _config_of(folder).get("format_version") == RUN_VERSION
                    else "of another version of tcv_keras. Finish it with that version"
                )
                raise InputError(f"{folder} holds an unfinished run {advice}, or add {option('overwrite', True)}.")
            shutil.rmtree(folder / PROGRESS, ignore_errors=True)
            own_files.remove(folder, own_files.own_files(folder) - {CONFIG})
        write_json(folder / CONFIG, config | {"format_version": RUN_VERSION})
        yield Draft(folder, out)


def _install_replacement(out: Path) -> None:
    """Puts a finished replacement's files in the place of the run's own. It can be repeated after an interruption.

    The new SavedModel comes before the old ones go, because TF Serving unloads everything if its folder is empty.
    """
    draft = out / _REPLACEMENT
    if not (draft / METRICS).exists():
        return
    old, new = own_files.own_files(out), own_files.own_files(draft)
    if taken := sorted(name for name in new - old if (out / name).is_file()):
        raise InputError(
            f"The new run has a {taken[0]}, and the one in {out} is yours. Move it, and repeat the command."
        )
    own_files.write_list(out, old | new)
    for version in saved_model_versions(draft / SAVED_MODEL):
        _move(draft / SAVED_MODEL / str(version), out / SAVED_MODEL / str(version))
    (out / METRICS).unlink(missing_ok=True)  # Nobody can open the run while it has files of both.
    for name in new - {METRICS, own_files.FILES}:
        if (draft / name).is_file():
            _move(draft / name, out / name)
    own_files.remove(out, old - new)
    own_files.write_list(out, new)
    _move(draft / METRICS, out / METRICS)
    shutil.rmtree(draft)


def _move(source: Path, target: Path) -> None:
    """The target appears all at once, even if a link has put its folder on another disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.stat().st_dev == target.parent.stat().st_dev:
        inherit_permissions(source, target)
        source.replace(target)
        return
    with staged(target) as copy:
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, copy)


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
        raise InputError(f"{out} holds files that are not a run. Choose a new or empty folder for {option('out')}.")
    if (out / METRICS).exists() and not overwrite:
        raise InputError(
            f"{out} already holds a finished run. Choose another {option('out')}, or add {option('overwrite', True)}."
        )


def refuse_as_update(out: Path, run: Path, overwrite: bool) -> None:
    """Checks `out` as `refuse_to_overwrite` does, and refuses a folder inside the `run` that is updated."""
    if out.resolve().is_relative_to(run.resolve()):
        raise InputError(f"An update leaves {run} as it is. Choose another {option('out')}, outside that folder.")
    refuse_to_overwrite(out, overwrite)


def drop_working_files(result: Path) -> None:
    """Deletes the shards and weights beside a finished trial's result, which can be larger than the corpus."""
    for path in list(result.parent.rglob("*")):
        if path != result and path.is_file():
            path.unlink()


def _config_of(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _continues(folder: Path, config: dict[str, Any]) -> bool:
    stored = _config_of(folder)
    return stored.get("format_version") == RUN_VERSION and identity(stored) == identity(config)
