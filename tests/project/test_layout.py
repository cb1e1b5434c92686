"""The project's own rules: imports run one way, and the docs and the zoo are true to the code."""

import ast
import collections
import graphlib
import re
import runpy
import subprocess
import sys

import pytest
from conftest import ROOT

from tcv_keras import train
from tcv_keras.plan.family import DataFacts
from tcv_keras.plan.options import FIELDS
from tcv_keras.plan.planner import make_plan, unused_settings

# A module may import its own part and those before it.
ORDER = [
    "version",
    "errors",
    "process",
    "startup",
    "plan",
    "files",
    "text",
    "tables",
    "knowledge",
    "layers",
    "encoders",
    "data",
    "scoring",
    "models",
    "inference",
    "runs",
    "training",
    "report",
    "export",
    "answering",
    "serving",
    "jobs",
    "cli",
]
# These and the other modules at the top are entry points, which may import any part. Beam's workers open a whole model.
ENTRY_POINTS = {"export.__main__", "jobs.beam"}
PACKAGE = ROOT / "tcv_keras"


MODULES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").rstrip("."): file
    for file in PACKAGE.rglob("*.py")
}


def imports(file):
    """The package's modules that a file imports, inside functions and for type checking too. "" is the root."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import."
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package, _, name in ((start + alias.name).partition(".") for alias in node.names):
                if package == "tcv_keras":
                    yield name if name in MODULES else name.rpartition(".")[0]


def rank(module):
    """The place in `ORDER` of a module. An entry point comes after every part."""
    part = module.partition(".")[0]
    return ORDER.index(part) if part in ORDER and module not in ENTRY_POINTS else len(ORDER)


def test_imports_run_one_way_between_folders():
    assert {module for module in MODULES if "." in module and rank(module) == len(ORDER)} == ENTRY_POINTS
    upward = [(module, name) for module, file in MODULES.items() for name in imports(file) if rank(name) > rank(module)]
    assert upward == []


@pytest.mark.parametrize("depth", [3, 2], ids=["files", "inner folders"])
def test_imports_make_no_cycle(depth):
    graph = collections.defaultdict(set)
    for module, file in MODULES.items():
        own, *others = (".".join(name.split(".")[:depth]) for name in (module, *imports(file)))
        graph[own] |= set(others) - {own}
    graphlib.TopologicalSorter(graph).prepare()  # This raises an error that lists the cycle.


def test_predicting_imports_nothing_that_trains(classifier_run):
    script = "import sys; from tcv_keras.__main__ import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "predict", f"--run={classifier_run}", "--explain", "Vellix broke"]
    answer, modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert '"label": "printing"' in answer
    loaded = [name.removeprefix("tcv_keras.") for name in modules.split() if name.startswith("tcv_keras.")]
    assert "models.tuned" in loaded
    assert [name for name in loaded if name.split(".")[0] in ("training", "jobs")] == []


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *(file for top in ROOT.glob("[!.]*/") for file in top.rglob("*.md"))]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            titles = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8")) if anchor and target.is_file() else []
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_zoos_pages_are_those_that_its_measurements_give():
    pages = runpy.run_path(str(ROOT / "models" / "generate.py"))["pages"]()
    assert len(pages) == 1 + len(list(ROOT.glob("models/*/train.flags")))
    assert {path: path.read_text("utf-8") for path in pages} == pages


@pytest.mark.parametrize("file", sorted(ROOT.glob("models/*/train.flags")), ids=lambda file: file.parent.name)
def test_every_flag_of_a_flagfile_takes_effect(file):
    train.COMMAND.flags.unparse_flags()
    train.COMMAND.flags(["train", f"--flagfile={file}"])
    task = train.COMMAND.flags.task
    assert file.parent.name.startswith(f"{task}-")
    lines = [line.removeprefix("--").partition("=") for line in file.read_text().splitlines() if line.startswith("--")]
    options = train.COMMAND.options()
    kind, lengths = "pairs" if task == "sick" else "classes", [1300 if task == "imdb" else 100]
    plan = make_plan(options, DataFacts(kind, 25_000, lengths, task=task))
    given = {name: train.COMMAND.parse_setting(name, value) for name, _, value in lines if value and name in FIELDS}
    assert plan == plan.changed(**given)
    assert unused_settings(options, plan) == {}
