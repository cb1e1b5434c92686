"""Wrote names.json and flags.json. It is kept as their record, and is run as make.py is."""

import ast
import importlib
import inspect
import json
from pathlib import Path

import tcv_keras

PACKAGE = Path(tcv_keras.__file__).parent


def parameters(function):
    """As in a definition, without types and with `=` for any default: "texts count= * among=" """
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(plain))[1:-1].replace("Ellipsis", "").replace(",", "")


def defined(body):
    """The public names that a module or a class defines, rather than imports."""
    for node in body:
        targets = [node.target] if isinstance(node, ast.AnnAssign) and node.value else getattr(node, "targets", [])
        names = [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
        names += [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
        is_type_variable = ast.unparse(getattr(node, "value", None) or ast.Pass()).startswith("TypeVar(")
        for name in names:
            if (name == "__call__" or not name.startswith("_")) and name != "logger" and not is_type_variable:
                yield name, node


def describe(owner, body, prefix=""):
    for name, node in defined(body):
        if not hasattr(owner, name):
            continue  # A dataclass's field, which its parameters list.
        value = getattr(owner, name)
        is_exception = isinstance(value, type) and issubclass(value, Exception)
        has_parameters = isinstance(node, ast.FunctionDef | ast.ClassDef) and callable(value) and not is_exception
        yield prefix + name, parameters(value) if has_parameters else None
        if isinstance(node, ast.ClassDef):
            yield from describe(value, node.body, f"{name}.")


if __name__ == "__main__":
    names, flags = {}, {}
    for file in sorted(PACKAGE.rglob("*.py")):
        name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        module = importlib.import_module(name)
        names[name] = dict.fromkeys(getattr(module, "__all__", ())) | dict(
            describe(module, ast.parse(file.read_bytes()).body)
        )
        if command := getattr(module, "COMMAND", None):
            flags[name] = {flag: command.flags[flag].flag_type() for flag in command.flags}
    for file, content in (("names.json", names), ("flags.json", flags)):
        Path(__file__).with_name(file).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
