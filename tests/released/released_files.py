"""Unpacks what the releases stored, and compares answers with the stored ones."""

import json
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
# A name starts with the version of its format, as in "2/tuned".
ANSWERS = {f"{file.parent.name}/{file.stem}": json.loads(file.read_bytes()) for file in sorted(STORED.glob("*/*.json"))}


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / Path(name).name


def assert_holds(found, stored, tolerance, where="answers"):
    """`found` has every value of `stored`. It may have more keys, and an empty text may have lost its label."""
    if isinstance(stored, dict):
        is_declined = stored.get("text") == "" and found.get("reason") == "empty" and found["label"] is None
        for key in stored.keys() - ({"label", "labels"} if is_declined else set()):
            assert key in found, f"{where} has lost {key!r}"
            assert_holds(found[key], stored[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(stored, list):
        assert len(found) == len(stored), f"{where} is {found}, and was {stored}"
        for at, value in enumerate(stored):
            assert_holds(found[at], value, tolerance, f"{where}[{at}]")
    else:
        assert found == (pytest.approx(stored, abs=tolerance) if isinstance(stored, float) else stored), where
