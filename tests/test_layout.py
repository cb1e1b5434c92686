"""The project's own rules: imports run one way, and the docs and the zoo are true to the code."""

import ast
import re
import runpy

import pytest
from conftest import ROOT

from tcv_keras import train
from tcv_keras.training import recipes

# A package may import those before it. The modules at the top may import any.
ORDER = ["errors", "startup", "files", "text", "knowledge", "layers", "vectors", "data", "models", "export", "training"]


def test_imports_run_one_way():
    upward = []
    for rank, package in enumerate(ORDER):
        for file in (ROOT / "tcv_keras" / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(file.read_bytes())) if file.name != "__main__.py" else ()
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            used = {name.split(".")[1] for name in modules if name.startswith("tcv_keras.")}
            upward += [(file.name, name) for name in used - set(ORDER[: rank + 1])]
    assert upward == []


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
def test_a_flagfile_gives_a_recipe(file):
    train.COMMAND.flags.unparse_flags()
    train.COMMAND.flags(["train", f"--flagfile={file}"])
    task = train.COMMAND.flags.task
    assert file.parent.name.startswith(f"{task}-")
    model = recipes.default_model(task, "pairs" if task == "sick" else "classes")
    assert recipes.resolve(train.COMMAND.flags.recipe, model, **train.COMMAND.settings()).model == model
