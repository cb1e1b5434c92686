"""What the user asked for, checked before any data is read."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from tcv_keras.errors import InputError, option
from tcv_keras.plan import ccrcnn, tcv, tuned
from tcv_keras.plan.settings import Settings, setting, validate

FAMILIES = {family.name: family for family in (tuned.FAMILY, ccrcnn.FAMILY, tcv.FAMILY)}
RECIPES = ("default", "small", "paper", "accurate")


@dataclasses.dataclass(frozen=True)
class ModelChoice(Settings):
    """This declares the option `model`. The planner reads it, and no family needs it afterwards."""

    model: str = setting(
        "",
        "What to train: encoder, ccrcnn, or tcv for Text Concept Vector. Default: it is chosen for the data.",
        tuple(FAMILIES),
    )


def _groups(base: type[Settings]) -> Iterator[type[Settings]]:
    for group in base.__subclasses__():
        yield group
        yield from _groups(group)


# These map the name of each setting that a user can give to the group that declares it, and to its field.
GROUPS = {
    name: group
    for group in _groups(Settings)
    for name in vars(group).get("__annotations__", ())
    if group.__dataclass_fields__[name].metadata
}
FIELDS = {name: group.__dataclass_fields__[name] for name, group in GROUPS.items()}


@dataclasses.dataclass(frozen=True)
class Options:
    """The recipe, if the user named one, and the settings that the user has `given` on top of it."""

    recipe: str | None
    given: Mapping[str, Any]

    @classmethod
    def of(cls, recipe: str | None = None, **given: Any) -> "Options":
        if recipe not in (None, *RECIPES):
            raise InputError(f"{option('recipe')} takes {', '.join(RECIPES)}, not {recipe!r}.")
        if unknown := given.keys() - FIELDS.keys():
            raise InputError(f"There is no setting {min(unknown)!r}. `tcv train --helpfull` lists them.")
        if given.get("folds") == 1:
            raise InputError(f"{option('folds')} must be at least 2. Leave it out to hold out one tenth.")
        given = {name: value for name, value in given.items() if (name, value) != ("model", None)}
        return cls(recipe, {name: validate(FIELDS[name], value) for name, value in given.items()})

    def changed(self, **given: Any) -> "Options":
        return Options.of(self.recipe, **{**self.given, **given})


def threshold_parts(threshold: float | str) -> tuple[float, dict[str, float]]:
    """The common threshold, and those that some classes have of their own, as in "0.7,other=0.95"."""
    common, *own = re.split(r"(?<=\d)\s*,\s*", f"{threshold}".strip(), maxsplit=1)
    pairs = re.findall(r"\s*(.+?)\s*=\s*([^=,]+)(?:,|$)", own[0]) if own else []
    try:
        numbers = [float(each) for each in (common, *(number for _, number in pairs))]
    except ValueError:
        numbers = [-1]
    if not all(0 <= number <= 1 for number in numbers) or (own and not pairs):
        raise InputError(f"{option('threshold')} takes a number from 0 to 1, such as 0.95, not {threshold}.")
    return numbers[0], dict(zip((name for name, _ in pairs), numbers[1:], strict=True))


def check_declining(threshold: float | str | None, min_precision: float | None) -> None:
    """Checks the two options that let a classifier decline to answer."""
    if threshold is not None and min_precision is not None:
        raise InputError(f"Give either {option('threshold')} or {option('min_precision')}, not both.")
    if threshold is not None:
        threshold_parts(threshold)
    if min_precision is not None and not (isinstance(min_precision, Real) and 0 <= min_precision <= 1):
        raise InputError(f"{option('min_precision')} takes a number from 0 to 1, such as 0.95, not {min_precision}.")
