"""A static page that runs the portable TFLite file in its visitor's browser."""

import html
import shutil
import string
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError, option
from tcv_keras.export import portable, web_runtime
from tcv_keras.export.request import Request
from tcv_keras.files.writing import inherit_permissions, write_json
from tcv_keras.scoring.task import Classes, Task

_PAGE = Path(__file__).with_name("page")
PAGE_MODEL = "model.tflite"
_MARK = "tcv-worker.js"  # A folder with this file holds an earlier export.


def export_web(
    task: Task, request: Request, write_tflite: Callable[[Path], dict[str, Any]]
) -> tuple[dict[str, Any], list[Path]]:
    """Replaces an earlier export's files, and leaves everything else in the folder alone. Also returns its files."""
    folder = request.out
    _refuse_other_files(folder)
    wording, title = _wording(task, request.arguments), request.arguments.get("title") or _usual_title(task)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=folder if folder.is_dir() else folder.parent) as scratch:
        draft = Path(scratch)
        result = write_tflite(draft / PAGE_MODEL)
        for file in _PAGE.iterdir():
            shutil.copyfile(file, draft / file.name)
        index = string.Template((_PAGE / "index.html").read_text("utf-8"))
        (draft / "index.html").write_text(index.substitute(title=html.escape(title)), "utf-8", "replace")
        for_page = wording | {"runtime": web_runtime.provide(request.web_packages, draft)}
        write_json(portable.description_path(draft / PAGE_MODEL), portable.describe_file(draft / PAGE_MODEL) | for_page)
        targets = {file: folder / file.relative_to(draft) for file in draft.rglob("*") if file.is_file()}
        for file, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            inherit_permissions(file, target)
            file.replace(target)
    return result | {"path": str(folder)}, list(targets.values())


def _wording(task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """The owner's words for the page. Where they are empty, the page has its own."""
    texts, boxes = given.get("example", []), 1 if isinstance(task, Classes) else 2
    if len(texts) % boxes:
        raise InputError(f"This page compares two texts, so give {option('example')} twice for each pair.")
    examples = [texts[start : start + boxes] for start in range(0, len(texts), boxes)]
    return {"description": given.get("description", ""), "examples": examples}


def _usual_title(task: Task) -> str:
    if isinstance(task, Classes):
        return "Which labels apply to a text?" if task.multi_label else "Which label fits a text?"
    return "How related are two texts?" if task.main_output == "score" else "How alike are two texts?"


def _refuse_other_files(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give {option('out')} a folder for the page.")
    if (folder / _MARK).exists():
        return
    for name in (*sorted(file.name for file in _PAGE.iterdir()), PAGE_MODEL):
        if (folder / name).exists():
            raise InputError(f"The page would replace {folder / name}. Give {option('out')} a folder of its own.")
