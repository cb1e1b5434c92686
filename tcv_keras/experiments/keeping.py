"""Puts a model into its run folder."""

import shutil
from pathlib import Path

from tcv_keras.data.examples import Examples
from tcv_keras.export.saved_model import export_saved_model
from tcv_keras.files.atomic import staged
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs import run_folder

_CHECKED_TEXTS = 100


def save_model(model: TextModel, work: Path, dev: Examples) -> dict[str, float]:
    """Writes the Keras file, and a SavedModel that is checked on the first of `dev`. Returns its size and latency."""
    with staged(work / run_folder.MODEL) as draft:
        model.save(draft)
    shutil.rmtree(work / "saved_model", ignore_errors=True)  # From an attempt that was interrupted just after.
    check = export_saved_model(model, work / "saved_model", dev.take(range(min(len(dev), _CHECKED_TEXTS))))
    return {"size_mb": check.size_mb, "latency_ms": check.latency_ms}
