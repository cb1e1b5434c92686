"""The held-out answers of runs before version 3, which have no record of them."""

import json
import zipfile
from pathlib import Path

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.evaluation.scoring import score
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs import run_folder
from tcv_keras.runs.held_out import HeldOut


def held_out_of(run: Path, model: TextModel) -> HeldOut:
    """The run's record, or else one made from what an older run has."""
    if run_folder.read_json(run, run_folder.CONFIG)["format_version"] >= 3:
        return HeldOut.read(run)
    dev = run_folder.read_dev(run)
    with zipfile.ZipFile(run / run_folder.MODEL) as archive:
        stored = json.loads(json.loads(archive.read("config.json"))["config"].get("held_out_json", "null"))
    if stored is None or not isinstance(model, Classifier):  # Such a model never learned its development texts.
        scored = score(model, dev)
        return HeldOut.of(dev, scored.outputs, scored.familiarity, is_test=False, is_learned=False)
    probability, is_right, familiarity = np.reshape(stored["answers"], (3, -1))
    dev = dev.take(np.arange(len(probability)) % len(dev))
    outputs = _outputs_like(model, dev, probability, is_right > 0)
    marks = np.zeros(len(dev), bool), np.ones(len(dev), bool)
    return HeldOut(dev, outputs, familiarity, *marks, stored.get("lighter_accuracy"))


def _outputs_like(model: Classifier, dev: Examples, probability: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Version 2 kept only the probability of each text's best label, and whether that label was right."""
    truth = model.task.truth(dev)
    outputs = np.zeros_like(truth)
    # With several labels a text, the best alone would flatter the precision. Below a half, none counts as given.
    best = 0.4 * probability if model.multi_label else probability
    outputs[np.arange(len(dev)), np.where(is_right, truth.argmax(axis=1), truth.argmin(axis=1))] = best
    return outputs
