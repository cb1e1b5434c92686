"""Has a classifier pick the rows of a file that a person should label or check."""

from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.examples import fingerprint
from tcv_keras.data.labels import label_key
from tcv_keras.data.review_sheets import ReviewedFile
from tcv_keras.errors import InputError
from tcv_keras.evaluation import reviewing
from tcv_keras.models.classifier import UNKNOWN_TEXT, Classifier
from tcv_keras.models.inference import OverTexts


def write_review(model: Classifier, seen: np.ndarray, file: ReviewedFile, out: Path, count: int) -> dict[str, Any]:
    """Up to `count` labels to check, and then as many texts to label. `seen` has the training texts' fingerprints."""
    rows = [at for at, text in enumerate(file.texts) if text.strip()]
    labelled = np.array([at for at in rows if file.labels[at] is not None], int)
    # Of a text that comes several times, one is enough.
    first_rows = {fingerprint((file.texts[at],)): at for at in reversed(rows) if file.labels[at] is None}
    for known in (*seen.tolist(), *(fingerprint((file.texts[at],)) for at in labelled)):
        first_rows.pop(known, None)
    unlabelled = np.array(sorted(first_rows.values()), int)
    if not len(labelled) and not len(unlabelled):
        raise InputError("The file has no text that the model has not learned already. Give --data new texts.")

    assess = OverTexts(model.conceptualizer, model.assess)
    checked, new = (assess([file.texts[at] for at in part], progress="Reading") for part in (labelled, unlabelled))
    keys = np.array(list(map(label_key, model.labels)))
    truth = np.array([np.isin(keys, list(map(label_key, file.labels[at] or ()))) for at in labelled])
    truth, opinions = truth.reshape(-1, len(keys)), checked["probabilities"]
    disputed = int((reviewing.suspicions(truth, opinions, model.multi_label) > 0).sum())
    if not model.multi_label:
        opinions = reviewing.with_peers([file.texts[at] for at in labelled], truth, opinions)
    suspicion = reviewing.suspicions(truth, opinions, model.multi_label)
    to_check = np.argsort(-suspicion, kind="stable")[:count]

    # The model is most in doubt about "???" and the like, whose labels would teach it nothing.
    doubt = reviewing.doubts(new["probabilities"], model.multi_label) * (new["familiarity"] > UNKNOWN_TEXT)
    pool = reviewing.doubtful(doubt, count)
    vectors = OverTexts(model.conceptualizer, model.vector)([file.texts[at] for at in unlabelled[pool]])
    to_label = pool[reviewing.varied(vectors, doubt[pool], count)]

    suggestions = {}
    for part, outputs, chosen in ((labelled, opinions, to_check), (unlabelled, new["probabilities"], to_label)):
        for at, probabilities in zip(part[chosen], outputs[chosen], strict=True):
            best, second = np.argsort(-probabilities, kind="stable")[:2]
            suggestions[at] = model.labels[best], round(float(probabilities[best]), 4), model.labels[second]
    file.write(out, suggestions)
    return {
        "path": str(out),
        "rows_read": len(file.texts),
        "labels_to_check": len(to_check),
        "labels_disputed": disputed,
        "texts_to_label": len(to_label),
    }
