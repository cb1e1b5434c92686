"""What the tests of exports share: the runtimes that `make runtimes` installs, stored runs, and portable files."""

import json
import os
import tarfile
from pathlib import Path

import filelock
import pytest
from conftest import ROOT, shared_path

import tcv_keras
from tcv_keras.export.edge import EdgeModel
from tcv_keras.runs.run import FAST_FILE, Run

KIT, RUNTIMES = ROOT / "export", ROOT / ".runtimes"
HAS_LITERT_JS = (RUNTIMES / "web" / "installed").exists()
MAX_BYTES = 256
AWKWARD = ["", " ", "Où est mon Véllix? 🙂", "ÉCOLE “Straße” — 👍🏽 東京 ﬁ", "a\0Zephra", "<zzqx>", "é" * 128]


def need(is_there, reason):
    """Skips a test whose runtime is missing. Where the runtimes were meant to be installed, that is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("TCV_REQUIRE_RUNTIMES") else pytest.skip)(reason)


def stored_run(name, folder, version=1):
    """A run that a release stored in this version of the format, unpacked."""
    with tarfile.open(ROOT / "tests" / "released" / "stored" / str(version) / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def exported_stored_run(tmp_path_factory, name):
    """A run of the first release, and the SavedModel that it has exported now. Test files share the two."""
    folder = shared_path(tmp_path_factory, f"exported-{name}")
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "path.txt").exists():
            path = tcv_keras.load(stored_run(name, folder)).export()["path"]
            (folder / "path.txt").write_text(path)
    return folder / name, Path((folder / "path.txt").read_text())


def rows_for(model):
    """Awkward texts and development texts, or pairs of them, that all fit in `MAX_BYTES`."""
    texts = [*AWKWARD, *Run(model.run).dev().texts[:30]]
    return list(zip(texts, texts[1:] + texts[:1], strict=True)) if model.takes_pairs else texts


def shared_page(tmp_path_factory, run):
    """The folder of a run's web export, which also holds its portable file, and the answers of `tcv_keras` itself.

    The tests of both share one export. It has a runtime of its own if one is installed.
    """
    folder = shared_path(tmp_path_factory, "pages") / run.name
    record = folder.with_name(f"{run.name}.json")
    folder.parent.mkdir(exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not record.exists():
            model, runtime = tcv_keras.load(run), RUNTIMES / "web" if HAS_LITERT_JS else None
            report = model.export(folder, "web", max_bytes=MAX_BYTES, web_runtime=runtime)
            rows = rows_for(model)
            answers = (
                model.predict(rows) if model.labels or model.takes_pairs else EdgeModel(run / FAST_FILE).predict(rows)
            )
            record.write_text(json.dumps({"report": report, "rows": rows, "answers": answers, "labels": model.labels}))
    return {"folder": folder} | json.loads(record.read_text())


def assert_same_answers(found, expected):
    for answer, wanted in zip(found, expected, strict=True):
        assert answer.keys() == wanted.keys(), (answer, wanted)
        for name, value in wanted.items():
            same = value if name in ("entities", "paragraph") else pytest.approx(value, abs=2e-4)
            assert answer[name] == same, (name, answer[name], value, wanted.get("text"))
