"""Writes each entry's card, and the table of all, from the flagfiles and the measured JSON files beside them."""

import json
import statistics
from pathlib import Path
from typing import Any

import jinja2

from tcv_keras.plan.family import DataFacts
from tcv_keras.plan.options import Options
from tcv_keras.plan.planner import make_plan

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
FEW_LABELS = {
    "banking77": "Banking77",
    "clinc150": "CLINC150",
    "ohsumed": "Ohsumed",
    "trec": "From TREC",
    "ag": "From AG",
    "mr": "From MR",
}
_FEW_COLUMNS = [(name, "accuracy") for name in FEW_LABELS]
_FEW_COLUMNS.insert(1, ("banking77", "with_typos"))


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else None


def data_facts(task: str) -> DataFacts:
    """Rough figures, which are enough to tell which model a benchmark gets without reading it."""
    return DataFacts("pairs" if task == "sick" else "classes", 25_000, [1300 if task == "imdb" else 80], task=task)


def read_entry(folder: Path) -> dict[str, Any]:
    lines = (folder / "train.flags").read_text(encoding="utf-8").splitlines()
    flags = dict(line.removeprefix("--").partition("=")[::2] for line in lines if line.startswith("--"))
    task = flags["task"]
    chosen = {name: flags[name] for name in ("model", "recipe") if name in flags}
    plan = make_plan(Options.of(**chosen), data_facts(task))
    defaults = {name: plan.values.get(name, "none") for name in ("model", "kb", "encoder", "vectors")}
    return {
        "name": folder.name,
        "variant": folder.name.removeprefix(f"{task}-"),
        "flags": defaults | {"recipe": plan.recipe} | flags,
        "notes": " ".join(line.removeprefix("# ") for line in lines if line.startswith("#")),
        "metrics": _json(folder / "metrics.json"),
    }


def figure(scores: dict[str, float], spread: dict[str, float] | None = None) -> str:
    """Pearson's r, or accuracy in per cent."""
    name, scale, digits = ("pearson", 1, 4) if "pearson" in scores else ("accuracy", 100, 1)
    return " ± ".join(f"{scale * each[name]:.{digits}f}" for each in (scores, spread) if each)


def few_label_figure(lines: list[dict[str, Any]], part: str) -> str:
    """From what `few_labels.py` printed. `part` is "accuracy" or "with_typos"."""
    summary = next(line for line in lines if line.get("part") == part)
    return figure({"accuracy": summary["mean"]}, summary["spread"] and {"accuracy": summary["spread"]})


def baselines(entries: list[dict[str, Any]], fasttext: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One line for each split that an entry was tested on."""
    peer = {line["name"]: line["folds"] for line in fasttext}
    tf_idf: dict[tuple[str, int], str] = {}
    for entry in entries:
        flags, metrics = entry["flags"], entry["metrics"]
        tf_idf.setdefault(
            (flags["task"], len(accuracies(metrics)) if "folds" in flags else 1), figure(metrics["baseline"])
        )
    return [
        {
            "task": task,
            "folds": folds,
            "tf_idf": tf_idf[task, folds],
            "fasttext": figure({"accuracy": statistics.mean(peer[task][:folds])}) if task in peer else "",
        }
        for task, folds in sorted(tf_idf, key=lambda key: (list(TASKS).index(key[0]), key))
    ]


def accuracies(metrics: dict[str, Any]) -> list[float]:
    """The test accuracy of each fold or seed of an entry."""
    return [trial["test"]["accuracy"] for trial in metrics.get("folds", [metrics])]


def list_accuracies(lines: list[dict[str, Any]], name: str, arm: str) -> list[float]:
    """The accuracy with each seed, from what `lists.py` printed."""
    return [line["accuracy"] for line in lines if (line["name"], line.get("arm")) == (name, arm) and "seed" in line]


def mean_and_spread(values: list[float], sign: str = "") -> str:
    spread = f" ± {100 * statistics.stdev(values):.1f}" if values[1:] else ""
    return f"{100 * statistics.mean(values):{sign}.1f}{spread}".replace("-", "−")


def gain(better: list[float], worse: list[float]) -> str:
    """The difference on the folds or seeds that both have."""
    return mean_and_spread([one - other for one, other in zip(better, worse, strict=False)], "+")


def pages() -> dict[Path, str]:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ZOO),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    functions = figure, few_label_figure, accuracies, list_accuracies, mean_and_spread, gain
    templates.globals |= {each.__name__: each for each in functions} | {"tasks": TASKS, "sets": FEW_LABELS}
    entries = [read_entry(file.parent) for file in sorted(ZOO.glob("*/metrics.json"))]
    cards = {
        ZOO / entry["name"] / "README.md": templates.get_template("card.md.jinja").render(entry) for entry in entries
    }
    results = {file.stem: _json(file) for file in ZOO.glob("results/*.json")}
    table = templates.get_template("table.md.jinja").render(
        entries={(entry["flags"]["task"], entry["variant"]): entry for entry in entries},
        baselines=baselines(entries, results["fasttext"]["lines"]),
        results=results,
        few_columns=_FEW_COLUMNS,
    )
    return cards | {ZOO / "README.md": table}


def write_pages() -> None:
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
