"""Where downloads and compiled artefacts are kept, and the digests that name them."""

import hashlib
import json
import os
from pathlib import Path

import platformdirs


def cache_dir(kind: str) -> Path:
    """Returns the folder for one kind of artefact, under $TCV_CACHE or the user's cache folder."""
    folder = Path(os.environ.get("TCV_CACHE") or platformdirs.user_cache_dir("tcv_keras")) / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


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
