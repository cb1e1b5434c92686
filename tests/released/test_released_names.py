"""Every public name, parameter and flag of the release is still there. See README.md before changing this file."""

import functools
import importlib
import inspect
import json
from pathlib import Path

import pytest

NAMES, FLAGS = (json.loads(Path(__file__).with_name(name).read_bytes()) for name in ("names.json", "flags.json"))
VALUES = {"string": "text", "int": "2", "float": "0.5", "comma separated list of strings": "1,2"}


def released_calls(parameters):
    """The positional and keyword arguments of the fullest and the barest calls that the release took."""
    words = parameters.split()
    end = next((at for at, word in enumerate(words) if word.startswith("*")), len(words))
    only_by_place = words.index("/") if "/" in words else 0
    for optional in (True, False):
        leading = [word.rstrip("=") for word in words[:end] if word != "/" and (optional or word[-1] != "=")]
        trailing = [word.rstrip("=") for word in words[end:] if word[0] != "*" and (optional or word[-1] != "=")]
        yield leading, trailing
        yield leading[:only_by_place], leading[only_by_place:] + trailing


def takes(function, parameters):
    """Whether each of those calls still gives every argument to the parameter of its name."""
    signature = inspect.signature(function)
    kinds = {each.kind for each in signature.parameters.values()}
    stars = {word.count("*") for word in parameters.split() if word != "*"}
    if (1 in stars and inspect.Parameter.VAR_POSITIONAL not in kinds) or (
        2 in stars and inspect.Parameter.VAR_KEYWORD not in kinds
    ):
        return False
    for by_place, by_name in released_calls(parameters):
        try:
            bound = signature.bind(*by_place, **{name: name for name in by_name})
        except TypeError:
            return False
        if any(isinstance(value, str) and value != name for name, value in bound.arguments.items()):
            return False
    return True


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a=0, b=1, new=3, *, c=2, newer=4: None, True),
        (lambda a, new=3, b=1, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1, *, c=2, needed: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_the_check_allows_only_new_optional_parameters_at_the_end(function, fits):
    assert takes(function, "a b= * c=") == fits


@pytest.mark.parametrize("module", NAMES)
def test_a_released_module_has_its_names_and_they_take_their_arguments(module):
    imported, broken = importlib.import_module(module), []
    for name, parameters in NAMES[module].items():
        try:
            found = functools.reduce(getattr, name.split("."), imported)
        except AttributeError:
            broken.append(f"{name} is gone")
            continue
        if parameters is not None and not takes(found, parameters):
            broken.append(f"{name} no longer takes ({parameters})")
    assert broken == []


@pytest.mark.parametrize("module", FLAGS)
def test_a_released_command_takes_its_flags(module):
    flags = importlib.import_module(module).COMMAND.flags
    arguments = []
    for name, kind in FLAGS[module].items():
        arguments += [f"--{name}", f"--no{name}"] if kind == "bool" else [f"--{name}={VALUES[kind]}"]
    try:
        assert flags(["tcv", *arguments]) == ["tcv"]
    finally:
        flags.unparse_flags()
