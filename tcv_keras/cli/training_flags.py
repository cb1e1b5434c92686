"""The flags that say what to train, which `train` and `ablate` share, and of which other commands take a few."""

import dataclasses
from pathlib import Path
from typing import Any

from tcv_keras.cli.command import Command
from tcv_keras.data.tasks import TASKS
from tcv_keras.errors import InputError
from tcv_keras.jobs.launch import Source
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan import RECIPES, Recipe

_SETTINGS = {field.name: field for field in dataclasses.fields(Recipe)}
# What most people need. The last three are `ablate`'s own.
_COMMON = (
    "data test_data text_column label_column task data_dir kb labels language recipe model time_budget "
    "out overwrite sweep values sizes"
)
CONCEPTUALIZING = ("kb", "unambiguous_percent", "sense_prior", "all_vote", *ColumnFlags._fields)


def add_setting(command: Command, name: str, with_default: bool = True) -> None:
    """A recipe's setting as a flag. Without a default, one that was not given can be told apart."""
    field = _SETTINGS[name]
    command.add(name, type(field.default), field.metadata["help"], field.default if with_default else None)


def add_conceptualizing(command: Command) -> None:
    for name in CONCEPTUALIZING:
        add_setting(command, name)


def conceptualizing_recipe(command: Command) -> Recipe:
    return Recipe.from_json({name: command.flags[name].value for name in CONCEPTUALIZING})


def _paths(given: str) -> list[str]:
    """Commas part several files, unless they are in one file's name."""
    parts = [part.strip() for part in given.split(",")]
    return [given] if Path(given).expanduser().exists() or not Path(parts[0]).expanduser().exists() else parts


class TrainingCommand(Command):
    def __init__(self, usage: str) -> None:
        super().__init__(usage)
        self.add("task", str, f"A benchmark: {', '.join(TASKS)}.")
        self.add(
            "data",
            list,
            "Your own texts: a table, a text file, a folder per class, or tfds:NAME. Repeat it to add files.",
        )
        self.add("labels", str, "A file of class names, with optional descriptions. A class then needs no examples.")
        self.add("test_data", str, "Test texts. Without them, one tenth of --data is held out.")
        self.add_columns(labelled=True)
        self.add_data_dir()
        self.add("recipe", str, f"The settings to start from: {', '.join(RECIPES)}.", "default")

    def _help(self, full: bool) -> str:
        common = [name for name in _COMMON.split() if name in self.flags]
        lines = [self._usage.strip(), "", *self._flag_lines(common)]
        if not full:
            return "\n".join([*lines, "", "--helpfull lists the other flags."])
        groups: dict[str, list[str]] = {}
        for name in (name for name in self.flags._flags() if name not in common):
            title = f"For {_SETTINGS[name].metadata['scope'].title}" if name in _SETTINGS else "Reading files"
            groups.setdefault(title, []).append(name)
        for title, names in groups.items():
            lines += ["", f"{title}:", *self._flag_lines(names)]
        return "\n".join(lines)

    def add_settings(self) -> None:
        for name in _SETTINGS:
            add_setting(self, name, with_default=False)

    def source(self) -> Source:
        flags = self.flags
        files = [part for given in flags.data or () for part in _paths(given)]
        first, more = next(iter(files), None), files[1:]
        return Source(first, None, flags.task, flags.test_data, self.columns(), flags.data_dir, more, flags.labels)

    def settings(self) -> dict[str, Any]:
        """The settings that were given."""
        given = {name: self.flags[name].value for name in _SETTINGS}
        return {name: self._typed(name, value) for name, value in given.items() if value is not None}

    def parse_setting(self, name: str, text: str) -> Any:
        if name not in _SETTINGS:
            raise InputError(f"There is no setting {name!r}. --helpfull lists them.")
        try:
            return self._typed(name, self.flags[name].parser.parse(text))
        except ValueError:
            raise InputError(f"--{name} cannot be {text!r}. {self.flags[name].help}") from None

    @staticmethod
    def _typed(name: str, value: Any) -> Any:
        try:
            return [type(getattr(Recipe, name)[0])(item) for item in value] if isinstance(value, list) else value
        except ValueError:
            raise InputError(f"--{name} takes whole numbers with commas between them.") from None
