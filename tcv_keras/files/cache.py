"""Where downloads and compiled artefacts are kept, and the digests that name them."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from tcv_keras.files.writing import staged

# Only these folders are ever cleared, because $TCV_CACHE may name a folder that holds other things too.
KINDS = {
    "vectors": "word vectors made from pretrained models",
    "knowledge": "compiled knowledge bases",
    "tables": "tables of characters, and encoders with rounded weights",
    "tfds": "prepared benchmarks",
    "unpacked": "unpacked archives",
    "frames": "data frames that a running job reads",
    "downloads": "downloaded benchmarks and taxonomies",
}
_WORKING_KINDS = ("locks", "spool", "frames")  # These folders are of no use unless they can be written.


def cache_root() -> Path:
    return Path(os.environ.get("TCV_CACHE") or platformdirs.user_cache_dir("tcv_keras"))


def cache_dir(kind: str) -> Path:
    """Returns the folder for one kind of artefact, under $TCV_CACHE or the user's cache folder.

    Where a read-only cache cannot serve, a temporary folder stands in until the process ends.
    """
    folder = cache_root() / kind
    if not (_is_writable(folder) or (folder.exists() and kind not in _WORKING_KINDS)):
        folder = Path(_stand_in().name) / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_lock(entry: Path) -> contextlib.AbstractContextManager[object]:
    """Keeps other processes from making the same entry at once. A read-only cache needs no lock."""
    return filelock.FileLock(f"{entry}.lock") if _is_writable(entry.parent) else contextlib.nullcontext()


def cached_arrays(key: object, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Returns what `compute` gave when any process last called it for this `key`."""
    path = cache_dir("tables") / f"{value_digest(key)[:20]}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = compute()
    with contextlib.suppress(OSError), staged(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays)
    return arrays


def lock_file(key: object) -> Path:
    """The file that processes lock to take turns at what `key` names. It is kept out of the user's folders."""
    return cache_dir("locks") / value_digest(key)[:20]


def _is_writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.absolute().parents) if path.exists()), os.W_OK)


@functools.cache
def _stand_in() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tcv-")


def disk_size(path: Path) -> int:
    size = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with contextlib.suppress(FileNotFoundError):  # Another process may have just removed it.
            if not file.is_dir():
                size += file.lstat().st_size
    return size


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def content_digest(path: Path) -> str:
    """Returns the SHA-256 of a file, or of the names and contents of a folder's files."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return value_digest([(file.relative_to(path).as_posix(), content_digest(file)) for file in files])
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def value_digest(value: object) -> str:
    """Returns the SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
