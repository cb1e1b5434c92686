"""Replacing a run: all of its own files go, and nothing else does."""

import contextlib
import json

import pytest

from tcv_keras import InputError
from tcv_keras.runs import draft as drafts
from tcv_keras.runs.own_files import record_export

OWN = ["model.keras", "logs/events.out.tfevents.1", "logs/fold-1-seed-0/events.out.tfevents.1"]
OWN += ["logs/concepts/events.out.tfevents.1"]
USERS = ["notes.txt", "logs/mine.log", "logs/other/events.out.tfevents.9", "saved_model/README", "web/logo.png"]
EXPORTED = ["web/index.html", "web/tcv-worker.js", "web/model.tflite", "phone.tflite", "phone.tflite.json"]


def write(folder, names, content):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and not file.name.endswith(".json"))
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def train(out, content, files=OWN[:1], finish=True, **options):
    config = {"settings": {"seed": content}, "checksums": {}, "versions": {"tcv_keras": "0"}}
    with drafts.drafting(out, config, overwrite=True) as draft:
        write(draft.folder, files, content)
        write(draft.unnumbered_saved_model, ["saved_model.pb"], content)
        if finish:
            draft.finish({"model": content}, **options)


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "from before runs listed their files"])
def test_overwriting_replaces_the_runs_own_files_and_no_others(tmp_path, is_listed):
    out = tmp_path / "run"
    for run in (out, tmp_path / "run.new", tmp_path / "run.replaced"):
        train(run, "old", OWN)
    write(out, EXPORTED, "old")
    for target in ("web", "phone.tflite"):
        record_export(out, out / target, [out / name for name in EXPORTED if name.startswith(target)], {})
    write(out, USERS, "mine")
    if not is_listed:
        (out / "files.json").unlink()
    neighbour = contents(tmp_path / "run.new")
    train(out, "new")
    assert contents(out) == dict.fromkeys(USERS, "mine") | {"model.keras": "new", "saved_model/2/saved_model.pb": "new"}
    assert sorted(file.name for file in out.rglob("*.json")) == ["config.json", "files.json", "metrics.json"]
    assert contents(tmp_path / "run.new") == contents(tmp_path / "run.replaced") == neighbour


def test_an_unfinished_run_is_replaced_likewise(tmp_path):
    train(tmp_path, "old", OWN, finish=False)
    write(tmp_path, USERS, "mine")
    train(tmp_path, "new", after_version=6)
    expected = {"model.keras": "new", "saved_model/7/saved_model.pb": "new"}
    assert contents(tmp_path) == dict.fromkeys(USERS, "mine") | expected


@pytest.mark.parametrize(("is_older", "advice"), [(False, "Repeat its command"), (True, "with that version")])
def test_the_progress_of_another_run_is_neither_resumed_nor_deleted(tmp_path, is_older, advice):
    train(tmp_path, "old", ["progress/fold-0-seed-0/epoch-1"], finish=False)
    config = json.loads((tmp_path / "config.json").read_bytes())
    changes = {"format_version": 3} if is_older else {"settings": {}}
    (tmp_path / "config.json").write_text(json.dumps(config | changes))
    with pytest.raises(InputError, match=advice), drafts.drafting(tmp_path, config, overwrite=False):
        pass
    assert (tmp_path / "progress/fold-0-seed-0/epoch-1").exists()


@pytest.mark.parametrize("moves", range(1, 6))
def test_the_served_folder_is_never_empty_wherever_the_replacing_stops(tmp_path, monkeypatch, moves):
    train(tmp_path, "old")
    served, move, left = (tmp_path / "saved_model").stat().st_ino, drafts._move, iter(range(moves))

    def interrupted(source, target):
        assert any(tmp_path.glob("saved_model/*/saved_model.pb"))
        if next(left, None) is None:
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(drafts, "_move", interrupted)
        train(tmp_path, "new")
    if (tmp_path / "metrics.json").exists():  # A run that can be opened is whole.
        assert json.loads((tmp_path / "metrics.json").read_text())["model"] == (tmp_path / "model.keras").read_text()
    train(tmp_path, "newest")
    assert contents(tmp_path) == {"model.keras": "newest", "saved_model/3/saved_model.pb": "newest"}
    assert (tmp_path / "saved_model").stat().st_ino == served


def test_a_users_file_is_not_replaced_by_one_of_its_name(tmp_path):
    train(tmp_path, "old")
    write(tmp_path, ["vectors.txt"], "mine")
    with pytest.raises(InputError, match=r"vectors\.txt, and the one in .* is yours"):
        train(tmp_path, "new", ["model.keras", "vectors.txt"])
    assert [(tmp_path / name).read_text() for name in ("vectors.txt", "model.keras")] == ["mine", "old"]


def test_a_runs_list_cannot_name_a_file_outside_it(tmp_path):
    train(tmp_path / "run", "old")
    write(tmp_path, ["precious"], "mine")
    (tmp_path / "run" / "files.json").write_text('["../precious"]')
    with pytest.raises(InputError, match="damaged"):
        train(tmp_path / "run", "new")
    assert (tmp_path / "precious").exists()
