"""The flags that say what to train, which `train` and `ablate` share, and of which other commands take a few."""

from pathlib import Path
from typing import Any

from tcv_keras.cli.command import Command, split_paths
from tcv_keras.data.tasks import TASKS
from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source, with_teachers_lists
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan.options import FAMILIES, FIELDS, GROUPS, RECIPES, Options
from tcv_keras.plan.settings import KnowledgeSettings, Splitting

# `--help` lists these flags, which are all that routing messages needs. The last three are those of `ablate`.
_COMMON = (
    "data labels kb checked corrections no_class rename language text_column label_column test_data "
    "model recipe time_budget out overwrite sweep values sizes"
)
CONCEPTUALIZING = ("kb", "unambiguous_percent", "sense_prior", "all_vote", *ColumnFlags._fields)


def add_settings(command: Command, *names: str, with_defaults: bool = True) -> None:
    """Adds a flag for each setting. Without a default, one that was not given can be told apart."""
    for field in map(FIELDS.__getitem__, names):
        command.add(field.name, type(field.default), field.metadata["help"], field.default if with_defaults else None)


def knowledge_settings(command: Command) -> KnowledgeSettings:
    return KnowledgeSettings.of(command.flags.flag_values_dict())


def knowledge_folder(command: Command) -> Path:
    """Compiles the knowledge base that the command's flags name."""
    source = Source(data_dir=command.data_dir(), dialect=command.dialect())
    return source.knowledge_folder(knowledge_settings(command))


def _titles(flag: str) -> list[str]:
    """The headings under which `--helpfull` lists a flag."""
    if flag not in GROUPS:
        return ["Reading data"]
    if title := {Splitting: "Test and development data", KnowledgeSettings: "The knowledge base"}.get(GROUPS[flag]):
        return [title]
    models = [name for name, family in FAMILIES.items() if flag in family.setting_names]
    return ["For every model"] if len(models) == len(FAMILIES) else [f"For --model={name}" for name in models]


class TrainingCommand(Command):
    trains = True

    def __init__(self, usage: str) -> None:
        super().__init__(usage)
        self.add("task", str, f"A benchmark: {', '.join(TASKS)}.")
        self.add(
            "data",
            list,
            "Your own texts: a table, a text file, a folder per class, or tfds:NAME. Repeat it to add files.",
        )
        self.add("labels", str, "A file of class names, with optional descriptions. A class then needs no examples.")
        self.add("test_data", str, "Test texts. Without them, a tenth of --data is scored first and learned after.")
        self.add("checked", str, "A random sample of real traffic with its right labels, empty for no class.")
        self.add("corrections", str, "A file of texts whose labels replace those of all rows with the same text.")
        self.add("no_class", str, "Rows with this label belong to no class, and texts like them get a null label.")
        self.add_rename()
        self.add_columns(labelled=True)
        self.add_data_dir()
        self.add("recipe", str, f"The model's size, as a set of settings to start from: {', '.join(RECIPES)}.")
        add_settings(self, *FIELDS, with_defaults=False)

    def _help(self, full: bool) -> str:
        common = [name for name in _COMMON.split() if name in self.flags]
        lines = [self._usage.strip(), "", *self._flag_lines(common)]
        if not full:
            return "\n".join([*lines, "", "--helpfull lists the other flags, by model."])
        groups: dict[str, list[str]] = {}
        for name in (name for name in self.flags._flags() if name not in common):
            for title in _titles(name):
                groups.setdefault(title, []).append(name)
        for title, names in sorted(groups.items(), key=lambda group: "=" in group[0]):
            lines += ["", f"{title}:", *self._flag_lines(names)]
        return "\n".join(lines)

    def source(self) -> Source:
        flags = self.flags
        files = [part for given in flags.data or () for part in split_paths(given)]
        return Source(
            data=next(iter(files), None),
            task=flags.task,
            test_data=flags.test_data,
            columns=self.columns(),
            data_dir=flags.data_dir,
            more_data=files[1:],
            classes=flags.labels,
            dialect=self.dialect(),
            checked=flags.checked or None,
            no_class=flags.no_class,
            rename=flags.rename,
            corrections=flags.corrections or None,
        )

    def options(self) -> Options:
        given = {name: self.flags[name].value for name in FIELDS}
        typed = {name: _typed(name, value) for name, value in given.items() if value is not None}
        return with_teachers_lists(Options.of(self.flags.recipe, **typed))

    def parse_setting(self, name: str, text: str) -> Any:
        if name not in FIELDS:
            raise InputError(f"There is no setting {name!r}. --helpfull lists them.")
        try:
            return _typed(name, self.flags[name].parser.parse(text))
        except ValueError:
            raise InputError(f"--{name} cannot be {text!r}. {self.flags[name].help}") from None


def _typed(name: str, value: Any) -> Any:
    """absl gives the items of a list as strings."""
    default: Any = FIELDS[name].default
    try:
        return [type(default[0])(item) for item in value] if isinstance(value, list) else value
    except ValueError:
        raise InputError(f"--{name} takes whole numbers with commas between them.") from None
