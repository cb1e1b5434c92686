"""Writes each entry's card, and the table of all, from the flagfiles and the measured JSON files beside them."""

import json
import statistics
from pathlib import Path
from typing import Any

import jinja2

from tcv_keras import recipes

ZOO = Path(__file__).resolve().parent
TASKS: dict[str, dict[str, Any]] = {
    "mr": {"title": "MR", "paper": 0.846, "credit": "Pang and Lee 2005", "terms": "CC BY 4.0"},
    "trec": {"title": "TREC", "paper": 0.946, "credit": "Li and Roth 2002", "terms": "see the source"},
    "ag": {
        "title": "AG titles, partial",
        "paper": 0.889,
        "credit": "Gulli; Zhang, Zhao and LeCun 2015",
        "terms": "non-commercial",
    },
    "sick": {"title": "SICK", "paper": 0.8691, "credit": "Marelli et al. 2014", "terms": "CC BY-NC-SA 3.0"},
    "imdb": {"title": "IMDB", "paper": None, "credit": "Maas et al. 2011", "terms": "see the source"},
}


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else None


def read_entry(folder: Path) -> dict[str, Any]:
    lines = (folder / "train.flags").read_text(encoding="utf-8").splitlines()
    flags = dict(line.removeprefix("--").partition("=")[::2] for line in lines if line.startswith("--"))
    task, kind = flags["task"], "pairs" if flags["task"] == "sick" else "classes"
    recipe = recipes.resolve(flags["recipe"], recipes.default_model(task, kind))
    defaults = {"kb": recipe.kb, "encoder": recipe.encoder, "vectors": "none" if task == "imdb" else recipe.vectors}
    return {
        "name": folder.name,
        "variant": folder.name.removeprefix(f"{task}-"),
        "flags": defaults | flags,
        "notes": " ".join(line.removeprefix("# ") for line in lines if line.startswith("#")),
        "metrics": _json(folder / "metrics.json"),
        "tflite": _json(folder / "tflite.json"),
    }


def figure(scores: dict[str, float], spread: dict[str, float] | None = None) -> str:
    """Pearson's r, or accuracy in per cent."""
    name, scale, digits = ("pearson", 1, 4) if "pearson" in scores else ("accuracy", 100, 1)
    return " ± ".join(f"{scale * each[name]:.{digits}f}" for each in (scores, spread) if each)


def baselines(entries: list[dict[str, Any]], fasttext: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One line for each split that an entry was tested on."""
    peer = {(line["name"], line["train_size"]): line["folds"] for line in fasttext}
    splits: dict[tuple[str, int, int], list[dict[str, Any]]] = {}
    for entry in entries:
        flags = entry["flags"]
        folds = len(entry["metrics"].get("folds", [])) if "folds" in flags else 0
        splits.setdefault((flags["task"], int(flags.get("train_size", 0)), folds or 1), []).append(entry)
    lines = []
    for task, size, folds in sorted(splits, key=lambda key: (list(TASKS).index(key[0]), key)):
        own = [entry["metrics"] for entry in splits[task, size, folds]]
        current = [metrics for metrics in own if "measured" in metrics]
        scores = peer.get((task, size), [])[:folds]
        lines.append(
            {
                "task": task,
                "size": size,
                "folds": folds,
                "tf_idf": figure((current or own)[0]["baseline"]),
                "fasttext": figure({"accuracy": statistics.mean(scores)}) if scores else "",
            }
        )
    return lines


def pages() -> dict[Path, str]:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ZOO),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"figure": figure, "tasks": TASKS}
    entries = [read_entry(file.parent) for file in sorted(ZOO.glob("*/metrics.json"))]
    cards = {
        ZOO / entry["name"] / "README.md": templates.get_template("card.md.jinja").render(entry) for entry in entries
    }
    table = templates.get_template("table.md.jinja").render(
        entries={(entry["flags"]["task"], entry["variant"]): entry for entry in entries},
        baselines=baselines(entries, _json(ZOO / "results" / "fasttext.json")["lines"]),
        results={file.stem: _json(file) for file in ZOO.glob("results/*.json")},
    )
    return cards | {ZOO / "README.md": table}


def write_pages() -> None:
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
