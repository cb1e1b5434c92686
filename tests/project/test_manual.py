"""Runs every command of the manual as it is written, page by page, with the package installed from a wheel.

Tiny stand-ins take the place of the downloads, so the answers' quality is not tested here.
"""

import contextlib
import csv
import importlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import openpyxl
import pytest
from bare_training import LABELS, TEXTS
from conftest import PRODUCTS, ROOT, TICKETS, user_environment
from exporting import need
from stand_in_downloads import stand_in_downloads

from tcv_keras.__main__ import _COMMANDS

PORTS = {"tensorboard": 6006, "tcv serve": 8501, "python -m http.server": 8000}
# These are new texts, with their right labels. Every fifth has no class.
INBOX = {f"Hello. {text}": label for text, label in zip(TEXTS[:80], LABELS, strict=False)}
INBOX |= {f"Qzx vvk {number} wxj": "" for number in range(20)}
PILE = dict(zip(TEXTS, LABELS, strict=True)) | {
    f"{text} Any news?": label for text, label in zip(TEXTS, LABELS, strict=True)
}
# The pages are in the order in which they are followed. Each check is of the
# files that its commands have left, and of what they printed.
OUTCOMES = {
    "docs/routing.md": lambda folder, printed: '"verdict"' in printed and (folder / "changed.csv").exists(),
    "docs/inbox.md": lambda folder, printed: '"advice"' in printed and (folder / "month2.csv").exists(),
    "docs/taxonomies.md": lambda folder, printed: "mowers" in printed.lower() and (folder / "runs/updated").exists(),
    "docs/training.md": lambda _, printed: '"coverage"' in printed and "shuffled:products.csv" in printed,
    "docs/knowledge.md": lambda _, printed: '"concept": "animal"' in printed and "printer" in printed,
    "docs/scale.md": lambda folder, _: len((folder / "concepts/part-000000.jsonl").read_text().splitlines()) == 200,
    "docs/data.md": lambda folder, _: metrics(folder / "runs/banking77-partial")["learned_rows"] == 50,
    "docs/python.md": lambda folder, _: (folder / "own.keras").exists(),
    "export/README.md": lambda _, printed: '"label"' in printed and "Vellix" in printed,
    "models/README.md": lambda folder, _: "models/results/few-banking77-tf-idf.json" in git(folder, "status", "-s"),
}


def blocks(page, kind):
    return re.findall(rf"(?ms)^```{kind}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"))


def read_column(path, name):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return [row[name] for row in csv.DictReader(stream)]


def write_rows(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


def metrics(run):
    return json.loads((run / "metrics.json").read_bytes())


def git(folder, *arguments):
    return subprocess.check_output(
        ["git", "-c", "user.name=A", "-c", "user.email=a@b.test", *arguments], cwd=folder, text=True
    )


def fill_in(sheet):
    """Does what the manual asks of a person between two commands."""
    workbook = openpyxl.load_workbook(sheet)
    header, *rows = workbook.active.rows
    if header[0].value == "accept":
        workbook.active.append(["yes", "add", "Klaxo", "printer"])
    else:
        text, label = ([cell.value for cell in header].index(name) for name in ("text", "label"))
        for row in rows:
            row[label].value = (INBOX | PILE)[row[text].value]
    workbook.save(sheet)


def is_listening(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return True
    return False


class Reader:
    """Follows the manual in a copy of the repository, with the user's own files beside the examples."""

    def __init__(self, base):
        self.folder, self.installed = base / "clone", base / "installed"
        for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).exists() and not name.startswith("tests/"):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.folder / name)
        shutil.copy(TICKETS, self.folder)
        shutil.copy(PRODUCTS, self.folder)
        for name, page in (("classes.csv", "docs/routing.md"), ("catalogue.csv", "docs/taxonomies.md")):
            (self.folder / name).write_text(blocks(page, "csv")[0])
        write_rows(self.folder / "inbox.csv", ["text"], *zip(INBOX))
        write_rows(self.folder / "pile.csv", ["text"], *zip(TEXTS))
        for week, texts in enumerate((list(PILE)[200:300], list(PILE)[300:]), 1):
            write_rows(
                self.folder / f"week{week}.csv", ["text", "date"], *([text, f"2025-03-0{week}"] for text in texts)
            )
        labelled = [(f"{text} Thank you.", label) for text, label in zip(TEXTS[80:140], LABELS[80:], strict=False)]
        for name in ("labelled.csv", "DATA/banking77/test.csv"):
            write_rows(self.folder / name, ["text", "label"], *labelled)
        shutil.copy(TICKETS, self.folder / "DATA/banking77/train.csv")
        path = os.pathsep.join([str(self.installed / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        # These make pip build the wheel without a network, and put it where it hides the checkout's own package.
        pip = {
            "PIP_TARGET": str(self.installed),
            "PIP_NO_DEPS": "1",
            "PIP_NO_BUILD_ISOLATION": "0",
            "PIP_NO_INDEX": "1",
        }
        places = {"PATH": path, "PYTHONPATH": str(self.installed)} | stand_in_downloads(base)
        self._options = {"shell": True, "cwd": self.folder, "env": user_environment() | pip | places, "text": True}

    def follow(self, page):
        """Returns all that the page's commands print."""
        printed = []
        with contextlib.ExitStack() as servers:
            for command in "".join(blocks(page, "sh")).splitlines():
                if port := next((port for start, port in PORTS.items() if command.startswith(start)), None):
                    servers.enter_context(self._serving(command, port))
                else:
                    printed.append(self.run(command))
                if command.startswith("pip install"):
                    self._forget_the_source()
                if re.search(r"--out=\S+\.xlsx", command):
                    fill_in(self.folder / re.search(r"--out=(\S+)", command)[1])
        if program := "".join(blocks(page, "python")):
            printed.append(self.run("python -", program))
        return "".join(printed)

    def run(self, command, stdin=""):
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=900, check=False, **self._options)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    def _forget_the_source(self):
        """Leaves only the installed package, so that a file which the wheel lacks is missed."""
        shutil.rmtree(self.folder / "tcv_keras")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git(self.folder, *arguments)

    @contextlib.contextmanager
    def _serving(self, command, port):
        if is_listening(port):
            need(False, f"Another program has port {port}, which the manual's command needs.")
        with subprocess.Popen(command, start_new_session=True, **self._options) as server:
            try:
                deadline = time.monotonic() + 600
                while not is_listening(port):
                    assert server.poll() is None and time.monotonic() < deadline, command
                    time.sleep(0.2)
                path = "v1/models/tcv" if command.startswith("tcv") else ""
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                assert direct.open(f"http://127.0.0.1:{port}/{path}", timeout=120).read()
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Every other page starts from what the README's commands have made."""
    reader = Reader(tmp_path_factory.mktemp("manual"))
    reader.follow("README.md")
    return reader


def test_the_readme_leads_to_a_routed_inbox_with_the_installed_wheel(reader):
    assert "Vellix" in read_column(reader.folder / "routed.csv", "entity_names")
    assert '"label"' in reader.run("tcv predict --run=model.tflite Vellix")
    assert reader.run("python -c 'import tcv_keras; print(tcv_keras.__file__)'").startswith(str(reader.installed))


@pytest.mark.parametrize("page", OUTCOMES)
def test_a_pages_commands_work(page, reader):
    printed = reader.follow(page)
    assert OUTCOMES[page](reader.folder, printed), printed


def manual_pages():
    return [name for name in git(ROOT, "ls-files", "*.md").splitlines() if not name.startswith("tests/")]


def test_no_other_page_has_commands():
    """The tutorial has a test of its own."""
    assert {page for page in manual_pages() if blocks(page, "(?:sh|python)")} == {
        "README.md",
        *OUTCOMES,
        "docs/tutorial.md",
    }


def test_every_flag_that_the_manual_mentions_exists():
    modules = (f"tcv_keras.{name}" + ".__main__" * (name == "export") for name in _COMMANDS)
    known = {flag for module in modules for flag in importlib.import_module(module).COMMAND.flags}
    known |= {f"no{flag}" for flag in known} | {"help", "helpfull", "flagfile", "logdir", "bind", "directory", "json"}
    for page in set(manual_pages()) - {"CHANGELOG.md"}:
        assert set(re.findall(r"(?<![\w-])--(\w+)", (ROOT / page).read_text(encoding="utf-8"))) - known == set(), page
