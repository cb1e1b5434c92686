"""The project's own rules: imports run one way, and the docs and the zoo are true to the code."""

import ast
import dataclasses
import re
import runpy
import subprocess
import sys

import pytest
from conftest import ROOT

from tcv_keras import plan as recipes
from tcv_keras import train

# A part may import those before it. The other modules at the top are entry points, and may import any.
FOUNDATIONS = ["errors", "startup", "migrations", "recipes", "files", "text", "knowledge", "layers", "vectors"]
ORDER = [*FOUNDATIONS, "data", "models", "runs", "evaluation", "export", "training", "experiments"]
PACKAGE = ROOT / "tcv_keras"


def imports(file):
    """All that a file imports of the package, at any depth, without the package's name."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (start + alias.name for alias in node.names)
            yield from (name.removeprefix("tcv_keras.") for name in names if name.startswith("tcv_keras."))


def test_imports_run_one_way():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} <= set(ORDER)
    upward = [
        (file.name, name)
        for rank, part in enumerate(ORDER)
        for file in [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]
        for name in imports(file)
        if file.name != "__main__.py" and name.split(".")[0] not in ORDER[: rank + 1]
    ]
    assert upward == []


def test_predicting_imports_nothing_that_trains(classifier_run):
    script = "import sys; from tcv_keras.__main__ import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "predict", f"--run={classifier_run}", "--explain", "Vellix broke"]
    answer, modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert '"label": "printing"' in answer
    assert not re.findall(r"tcv_keras\.(?:training|experiments)\b\S*", modules)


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
    model = recipes.default_model(task, "pairs" if task == "sick" else "classes")
    recipe = recipes.resolve(train.COMMAND.flags.recipe, model, **train.COMMAND.settings())
    given = {
        name: train.COMMAND.parse_setting(name, value) for name, _, value in lines if value and hasattr(recipe, name)
    }
    assert recipe == dataclasses.replace(
        recipe, **{k: tuple(v) if isinstance(v, list) else v for k, v in given.items()}
    )
    assert recipe.idle(train.COMMAND.settings(), "pairs" if task == "sick" else "classes") == {}
