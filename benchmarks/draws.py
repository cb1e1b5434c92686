"""The zoo's draws of a few hundred labels. As a script, it writes the labelled texts of one to a file.

Draw N is the split of `tcv train --task=SET --split_seed=N --seed=N` with the flags in `SETS`, except that AG's
texts all come from its test file.
"""

from pathlib import Path
from typing import Any

import common

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import Split
from tcv_keras.data.tasks import load_task
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.plan.planner import Plan
from tcv_keras.tables.sheets import write_sheet

SETS = {
    "banking77": {"per_class": 10},
    "clinc150": {"per_class": 10},
    "ohsumed": {"train_size": 400},
    "trec": {"train_size": 400},
    "ag": {"per_class": 100, "folds": 4},
    "mr": {"per_class": 200, "folds": 5},
}


def load(name: str, data_dir: Path | None) -> Dataset:
    dataset = load_task(name, data_dir)
    # Copies of AG differ in their training titles, so both parts are drawn from its test file, which is always whole.
    return Dataset(name, dataset.test) if name == "ag" else dataset


def draw(dataset: Dataset, name: str, number: int, recipe: str = "default", **settings: Any) -> tuple[Plan[Any], Split]:
    plan = common.plan_for(dataset, recipe, **SETS[name] | settings | {"seed": number, "split_seed": number})
    return plan, split_for(Source(), dataset, plan)


def write_labelled(path: Path, rows: Examples) -> None:
    write_sheet(
        path, ["text", "label"], ([text, label] for text, (label,) in zip(rows.texts, rows.labels, strict=True))
    )


def main() -> None:
    options = common.arguments(__doc__, set="banking77", draw=0, out="labels.csv")
    split = draw(load(options.set, options.data_dir), options.set, options.draw)[1]
    write_labelled(Path(options.out), split.train.joined(split.dev))


if __name__ == "__main__":
    main()
