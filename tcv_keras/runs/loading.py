"""Opens the Keras model of a run folder."""

from pathlib import Path

import keras

from tcv_keras.models.base import TextModel
from tcv_keras.runs import run as run_folder


def load_run_model(run: Path) -> TextModel:
    try:
        model = keras.saving.load_model(run.resolve() / run_folder.MODEL, compile=False, safe_mode=True)
    except (ImportError, MemoryError):
        raise
    # A damaged archive fails in zipfile, json, h5py or Keras, each with types of its own.
    except Exception as error:
        raise run_folder.damaged(run, run_folder.MODEL) from error
    if not isinstance(model, TextModel):
        raise run_folder.damaged(run, run_folder.MODEL)
    return model
