"""Keras text models that look their words up in an isA knowledge base.

`fit` trains and `load` opens a run. Both return a model with `predict`, `embed`, `explain` and `export`.
`discover` groups texts that have no labels yet, and `TextClassifier` is for scikit-learn.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tcv_keras.errors import InputError
from tcv_keras.process.interrupts import exit_at_interrupt
from tcv_keras.version import __version__ as __version__

if TYPE_CHECKING:
    from tcv_keras.api import discover, fit, load
    from tcv_keras.estimator import TextClassifier
    from tcv_keras.tables.columns import Columns
    from tcv_keras.trained import TrainedModel

__all__ = ["Columns", "InputError", "TextClassifier", "TrainedModel", "discover", "fit", "load"]

# Python sets the first argument to "-m" while it imports the package of `python -m tcv_keras.COMMAND`.
if sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)].removeprefix("-m").startswith(__name__):
    exit_at_interrupt()

_HOMES = {
    "discover": "api",
    "fit": "api",
    "load": "api",
    "Columns": "tables.columns",
    "TextClassifier": "estimator",
    "TrainedModel": "trained",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a command's --help is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
