"""Replacing a run."""

import pytest

from tcv_keras.runs.run_folder import working_folder


def config(seed):
    return {"settings": {"seed": seed}, "checksums": {}, "versions": {"tcv_keras": "0"}}


@pytest.mark.parametrize("finished", [True, False])
def test_overwriting_replaces_the_run_and_keeps_the_users_own_files(tmp_path, finished):
    out = tmp_path / "run"
    with working_folder(out, config(0), overwrite=False):
        for name in ["model.tflite", "notes.txt", *["metrics.json"] * finished]:
            (out / name).write_text("old")
    with working_folder(out, config(1), overwrite=True) as work:
        assert (out / "metrics.json").exists() == finished
        (work / "metrics.json").write_text("new")
    assert sorted(path.name for path in out.iterdir()) == ["config.json", "metrics.json", "notes.txt"]
    assert [(out / name).read_text() for name in ("metrics.json", "notes.txt")] == ["new", "old"]
    assert list(tmp_path.iterdir()) == [out]
