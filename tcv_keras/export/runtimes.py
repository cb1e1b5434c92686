"""A TFLite file in each of LiteRT's two interfaces, as a function from columns of texts to the main output."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.export.checking import TextColumns
from tcv_keras.export.edge import EdgeModel, read_description
from tcv_keras.startup import silenced


def interpreted(path: Path) -> Callable[[TextColumns], np.ndarray]:
    """In the `Interpreter`, through the client that users get."""
    with silenced():
        model = EdgeModel(path)
        model.run(*[""] * len(model.inputs))  # The first call announces its delegate.
    return lambda columns: np.stack([model.run(*row)[0] for row in zip(*columns, strict=True)])


def compiled(path: Path) -> Callable[[TextColumns], np.ndarray]:
    """A portable file in `CompiledModel`, for texts that fit it."""
    description = read_description(path.read_bytes())
    own = np.s_[:, :-1] if "threshold" in description else np.s_[:]
    return lambda columns: _run_compiled(path, columns)[own]


def _run_compiled(path: Path, columns: TextColumns) -> np.ndarray:
    # In a process of its own, because LiteRT logs until that process ends, and no setting turns this off.
    command = [sys.executable, "-P", str(Path(__file__).with_name("in_compiled_model.py")), str(path)]
    done = subprocess.run(command, input=json.dumps(list(zip(*columns, strict=True))).encode(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"CompiledModel cannot run the export ({cause}), so nothing was written. "
            "Check that the installed versions are the supported ones."
        )
    return np.array(json.loads(done.stdout), np.float32)
