"""usage: tcv train (--task=NAME | --data=FILE) [FLAGS]

Trains a model, and leaves a run folder with a SavedModel, metrics and a report. After an interruption, the
same command resumes. A flag overrides the recipe; docs/recipes.md has each recipe's values.
"""

import dataclasses
from typing import Any

from tcv_keras.cli import Command
from tcv_keras.data.tasks import TASKS
from tcv_keras.errors import InputError
from tcv_keras.training.launch import Source, launch
from tcv_keras.training.recipes import RECIPES, Recipe
from tcv_keras.training.summary import summary_lines

COMMAND = Command(__doc__)
COMMAND.add("task", str, f"A benchmark: {', '.join(TASKS)}.")
COMMAND.add("data", str, "Your own texts: a table, a text file, a folder per class, or tfds:NAME.")
COMMAND.add("test_data", str, "Test texts. Without them, one tenth of --data is held out.")
COMMAND.add_columns(labelled=True)
COMMAND.add("data_dir", str, "A folder with the benchmarks' and taxonomies' original files.")
COMMAND.add("out", str, "The run folder. Default: a new one under runs/.")
COMMAND.add("overwrite", bool, "Replace the run in --out, once the new one is finished.", False)
COMMAND.add("recipe", str, f"The settings to start from: {', '.join(RECIPES)}.", "default")
for _field in dataclasses.fields(Recipe):
    COMMAND.add(_field.name, type(_field.default), _field.metadata["help"])


def _settings() -> dict[str, Any]:
    settings = {}
    for field in dataclasses.fields(Recipe):
        value = COMMAND.flags[field.name].value
        if isinstance(value, list) and isinstance(field.default, tuple):
            try:
                value = [type(field.default[0])(item) for item in value]
            except ValueError:
                raise InputError(f"--{field.name} takes whole numbers with commas between them.") from None
        if value is not None:
            settings[field.name] = value
    return settings


def main(_: list[str]) -> None:
    flags = COMMAND.flags
    source = Source(flags.data, None, flags.task, flags.test_data, COMMAND.columns(), flags.data_dir)
    print("\n".join(summary_lines(launch(source, flags.recipe, _settings(), flags.out, flags.overwrite))))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
