"""What the test files share: a private cache, real commands, and a few tiny finished runs."""

import contextlib
import csv
import io
import logging
import os
import re
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import filelock
import pytest
from checkpoints import write_checkpoint

import tcv_keras
from tcv_keras import errors
from tcv_keras.process.memory import collect_garbage_rarely
from tcv_keras.startup import load_tensorflow, optimize_graphs, trace_without_stacks

ROOT = Path(__file__).resolve().parents[1]
TICKETS, PRODUCTS = ROOT / "examples" / "tickets.csv", ROOT / "examples" / "products.csv"
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
OFFLINE = {"kb": str(PRODUCTS), "vectors": "none"}
OFFLINE_FLAGS = [f"--{name}={value}" for name, value in OFFLINE.items()]

# Test files run in parallel, where more threads would only wait for one another.
THREAD_LIMITS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
os.environ |= dict.fromkeys(THREAD_LIMITS, "1") | {"HF_HUB_OFFLINE": "1"}
collect_garbage_rarely()
load_tensorflow()
optimize_graphs(False)  # The commands do the same. A SavedModel is also replayed in another process, with Grappler.
trace_without_stacks()
# Tests expect messages to name flags, even where they call the library to save starting a command.
errors.is_command = True


def command_line(name, *arguments):
    return [sys.executable, "-m", f"tcv_keras.{name}", *map(str, arguments)]


def user_environment():
    """Without the settings that quieten TensorFlow, which a command must make for itself."""
    return {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}


def run_command(name, *arguments, stdin="", check=True, **options):
    """Runs `python -m tcv_keras.NAME` to its end, and returns the process with its output as text."""
    options = {"capture_output": True, "encoding": "utf-8", "env": user_environment(), "timeout": 600} | options
    done = subprocess.run(command_line(name, *arguments), input=stdin, check=False, **options)
    if check:
        assert done.returncode == 0, done.stderr
    return done


def call_command(name, *arguments, cwd="."):
    """Runs a command that is to succeed in this process, which spares importing TensorFlow. Returns what it printed."""
    log, printed = logging.getLogger("tcv_keras"), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(printed), contextlib.ExitStack() as stack:
        patch.chdir(cwd)
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        patch.delitem(sys.modules, f"tcv_keras.{name}" + ".__main__" * (name == "export"), raising=False)
        # A command sets the package's logger up for itself.
        patch.setattr(log, "handlers", [])
        patch.setattr(log, "propagate", True)
        stack.callback(log.setLevel, log.level)
        runpy.run_module(f"tcv_keras.{name}", run_name="__main__")
    return printed.getvalue()


def tutorial_blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE)


def run_in_shell(command, folder):
    """What a command prints, with this environment activated."""
    environment = user_environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "encoding": "utf-8", "timeout": 900}
    done = subprocess.run(["sh", "-ec", command], check=False, **options)
    assert done.returncode == 0, f"{command}{done.stderr}"
    return done.stdout


def assert_refused(done, *wanted):
    assert done.returncode == 1
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: ")
    assert all(part in line for part in wanted), line


def read_tickets():
    """The example's texts and their labels."""
    with TICKETS.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    return [row["text"] for row in rows], [row["label"] for row in rows]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCV_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def write_empty_saved_model(model, target, dev, threshold):
    target.mkdir(parents=True)
    return types.SimpleNamespace(size_mb=0.0, latency_ms=0.0)


@pytest.fixture
def no_exports(monkeypatch):
    """A new run gets an empty SavedModel and no TFLite file, and answers with Keras. Those take most of its time."""
    monkeypatch.setattr("tcv_keras.export.run_files.write_checked", write_empty_saved_model)
    monkeypatch.setattr("tcv_keras.export.run_files.can_convert", lambda model: False)


# Tests only read these runs. One that changes a run copies it first.


def shared_path(tmp_path_factory, name):
    """The same for all of pytest's worker processes, so that a run is trained once."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name


def shared_run(tmp_path_factory, name, *data, **settings):
    run = shared_path(tmp_path_factory, name)
    with filelock.FileLock(f"{run}.lock"):
        return run if (run / "metrics.json").exists() else tcv_keras.fit(*data, out=run, **OFFLINE | settings).run


@pytest.fixture(scope="session")
def classifier_run(tmp_path_factory):
    """The small CCRCNN on the example."""
    folder = shared_path(tmp_path_factory, "classifier")
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "runs/tickets/metrics.json").exists():
            shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
            flags = "--data=examples/tickets.csv", "--kb=examples/products.csv", "--vectors=none", "--out=runs/tickets"
            call_command("train", *flags, cwd=folder)
    return folder / "runs" / "tickets"


@pytest.fixture(scope="session")
def vector_run(tmp_path_factory):
    """Text Concept Vector on the example's texts, without their labels."""
    folder = tmp_path_factory.mktemp("vectors")
    (folder / "texts.txt").write_text("\n".join(read_tickets()[0]) + "\n", encoding="utf-8")
    return shared_run(tmp_path_factory, "vector-run", folder / "texts.txt", model="tcv", dimensions=32)


@pytest.fixture(scope="session")
def pair_run(tmp_path_factory):
    """Relatedness of two tickets: 5 if they are for one team, and otherwise 1."""
    rows = sorted(zip(*read_tickets(), strict=True), key=lambda row: row[1])
    pairs = [(row, rows[(at + step) % len(rows)]) for at, row in enumerate(rows) for step in (1, 40 + at % 120)]
    texts, scores = [(a[0], b[0]) for a, b in pairs], [5 if a[1] == b[1] else 1 for a, b in pairs]
    return shared_run(tmp_path_factory, "pair-run", texts, scores, dimensions=32, pair_projection=32, pair_hidden=16)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for the default classifier with a tiny encoder."""
    folder = write_checkpoint(tmp_path_factory.mktemp("encoder"), "bert", read_tickets()[0])
    return {"encoder": folder, "vectors": "encoder", "tuned_blocks": 1, "encoder_rate": 1e-3}


@pytest.fixture(scope="session")
def encoder_run(tiny, tmp_path_factory):
    return shared_run(tmp_path_factory, "encoder-run", TICKETS, **tiny)
