"""Writes files so that a crash or a full disk cannot leave one half done."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path to create, as a file or a folder, which becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The draft is made beside the target, because a rename is atomic only within one file system.
    scratch = Path(tempfile.mkdtemp(prefix=".staging-", dir=target.parent))
    try:
        draft = scratch / target.name
        yield draft
        inherit_permissions(draft, target)
        if draft.is_dir() and target.is_dir():
            target.rename(scratch / f"{target.name}.replaced")
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def inherit_permissions(new: Path, old: Path) -> None:
    """Gives a file or folder the mode, access list and owner of the one that it is about to replace, if any."""
    if old.exists() and old.is_dir() == new.is_dir():
        for owner in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.chown(new, *owner)
        with contextlib.suppress(PermissionError):  # Some network drives have no permissions to set.
            shutil.copystat(old, new)
            os.utime(new)


def write_json(path: Path, value: object) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
