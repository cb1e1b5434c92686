"""Puts a model into its run folder."""

from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.export.contents import describe_contents
from tcv_keras.export.older_models import publishable
from tcv_keras.export.saved_model import write_checked
from tcv_keras.files.atomic import staged
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs import run_folder
from tcv_keras.runs.draft import Draft

_CHECKED_TEXTS = 100


def save_model(model: TextModel, draft: Draft, config: dict[str, Any], dev: Examples) -> dict[str, Any]:
    """Writes the Keras file, and a SavedModel that is checked on the first of `dev`. Returns what the check found."""
    with staged(draft.folder / run_folder.MODEL) as file:
        model.save(file)
    exported, checked = publishable(model, config), dev.take(range(min(len(dev), _CHECKED_TEXTS)))
    check = write_checked(exported, draft.unnumbered_saved_model, checked)
    return {"size_mb": check.size_mb, "latency_ms": check.latency_ms, "carries": describe_contents(exported, config)}
