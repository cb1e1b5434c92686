"""No copy of a user's texts outlives the work, and a replaced file keeps its permissions."""

import contextlib
import os
import stat
import tempfile

import pytest

import tcv_keras
from tcv_keras.errors import InputError
from tcv_keras.files.cache import cache_dir
from tcv_keras.files.writing import staged
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.taxonomy import open_taxonomy
from tcv_keras.tables.frames import frame_as_file
from tcv_keras.tables.sheets import write_sheet

FRAME = {"product": ["Aurora 9"], "category": ["phone"]}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_a_frame_is_a_private_file_until_its_last_reader_ends(error):
    (cache_dir("frames") / "of a killed job.parquet").touch()
    with contextlib.suppress(ValueError, KeyboardInterrupt), frame_as_file(FRAME) as path:
        with frame_as_file(FRAME) as same:
            assert (same, mode(path)) == (path, 0o600)
        assert open_taxonomy(path, None, ColumnFlags()).rows.rows() == [("Aurora 9", "phone", 1)]
        if error:
            raise error
    assert not list(path.parent.iterdir())


def test_a_training_that_fails_leaves_no_frame(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        tcv_keras.fit(tmp_path / "absent.csv", kb=FRAME, unlabelled={"text": ["My PIN is 1234"]})
    assert not list(cache_dir("frames").iterdir())


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_interrupted_sheet_leaves_nothing(tmp_path, monkeypatch, name, error):
    def rows():
        yield ["My PIN is 1234"]
        raise error

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(error):
        write_sheet(tmp_path / name, ["text"], rows())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("make", "wanted"), [("touch", 0o600), ("touch", 0o664), ("mkdir", 0o700)])
def test_a_replaced_file_or_folder_keeps_its_permissions_and_has_a_new_time(tmp_path, make, wanted):
    target = tmp_path / "out"
    getattr(target, make)()
    target.chmod(wanted)
    os.utime(target, (0, 0))
    with staged(target) as draft:
        getattr(draft, make)()
    assert mode(target) == wanted
    assert target.stat().st_mtime > 0
