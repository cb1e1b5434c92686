"""What must hold of a run folder, however its model was trained."""

import re

import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose


def assert_exported_and_reported(model, rows):
    """The SavedModel answers `rows`, texts or pairs, as Keras does and nearly as the run's file does.

    The report gives the test score.
    """
    loaded, answers = tf.saved_model.load(str(model.run / "saved_model" / "1")), model.predict(rows)
    names = ("text_a", "text_b") if model.takes_pairs else ("text",)
    inputs = {name: tf.constant([answer[name] for answer in answers]) for name in names}
    served = loaded.signatures["serving_default"](**inputs)
    found = served["score"] if model.takes_pairs else np.max(served["probabilities"], 1)
    expected = [answer["score" if model.takes_pairs else "probability"] for answer in answers]
    assert np.ptp(expected) > 1e-3, "Answers that are all alike would agree with any export."
    in_floats = model.keras_model(list(inputs.values()) if model.takes_pairs else inputs["text"]).numpy()
    assert_allclose(found, in_floats if model.takes_pairs else in_floats.max(axis=1), atol=1e-4)
    assert_allclose(found, expected, atol=0.05)
    title, metric = ("Pearson", "pearson") if model.takes_pairs else ("Accuracy", "accuracy")
    report = re.sub(r"<[^>]*>", " ", (model.run / "report.html").read_text(encoding="utf-8"))
    assert re.search(rf"{title}\D*{abs(model.metrics['test'][metric]):.3f}", report)
