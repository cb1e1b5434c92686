"""The one table that keeps released modules and names importable after they have moved."""

import importlib
import importlib.abc
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, and the module that it is now. Both are under `tcv_keras`.
MODULES = {
    "knowledge.defaults": "recipes.defaults",
    "training.ablation": "experiments.ablation",
    "training.baseline": "evaluation.baseline",
    "training.board": "evaluation.board",
    "training.charts": "evaluation.charts",
    "training.cluster": "training.devices",
    "training.coverage": "evaluation.coverage",
    "training.embedding": "training.vector_trainer",
    "training.highlighting": "evaluation.highlighting",
    "training.journal": "training.progress",
    "training.launch": "experiments.launch",
    "training.lessons": "training.teacher_answers",
    "training.loading": "runs.loading",
    "training.recipes": "recipes",
    "training.report": "evaluation.report",
    "training.run_folder": "runs.run_folder",
    "training.runner": "experiments.runner",
    "training.scoring": "evaluation.scoring",
    "training.summary": "evaluation.summary",
    "training.trial": "training.dispatch",
}

# For a module as it is called now: the released names that it no longer has, and where each is.
NAMES = {
    "training.devices": {"Cluster": "training.devices:Devices"},
    "training.dispatch": {"run_trial": "experiments.trial:run_trial", "trained": "superseded:trained"},
    "training.ngrams": {"fit_ngrams": "superseded:fit_ngrams"},
    "training.progress": {"Journal": "training.progress:TrainingProgress"},
    "training.teacher_answers": {"Lessons": "training.teacher_answers:TeacherAnswers"},
    "vectors.encoders": {"recalling": "vectors.states:cached_states"},
}


class _MovedModule(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        # The very same module, so that a class is one class under both names.
        sys.modules[module.__name__] = importlib.import_module(f"tcv_keras.{MODULES[_short(module.__name__)]}")


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        names = NAMES[_short(module.__name__)]

        def look_up(name: str) -> Any:
            if name not in names:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return pkgutil.resolve_name(f"tcv_keras.{names[name]}")

        vars(module)["__getattr__"] = look_up
        super().exec_module(module)


class Finder(importlib.abc.MetaPathFinder):
    """Answers imports from the two tables, and leaves all others to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if _short(name) in MODULES:
            return ModuleSpec(name, _MovedModule())
        if _short(name) in NAMES and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _WithOldNames(name, str(spec.origin))
            return spec
        return None


def _short(name: str) -> str:
    package, _, rest = name.partition(".")
    return rest if package == "tcv_keras" else ""
