"""A model's outputs as the answers that a user gets."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tcv_keras.inference.declining import Threshold
from tcv_keras.inference.explaining import Explainer
from tcv_keras.inference.predictor import Predictor
from tcv_keras.text.batching import stretches

_LOG = logging.getLogger(__name__)

Answer = dict[str, Any]


def answers(
    predictor: Predictor,
    rows: Iterable[tuple[str, ...]],
    top: int = 1,
    threshold: Threshold | None = None,
    explainer: Explainer | None = None,
) -> Iterator[Answer]:
    """Yields an answer for each text or pair in order, holding only a few thousand of them in memory."""
    model, cut = predictor.model, 0
    for batch in stretches(rows):
        columns = list(zip(*batch, strict=True))
        found = predictor.assess_with_cuts(*columns)
        cut += int(found["is_cut"].sum())
        things = predictor.things(columns[0]) if model.names_things else None
        for at, (row, output) in enumerate(zip(batch, found[model.main_output], strict=True)):
            answer: Answer = dict(zip(model.text_inputs, row, strict=True)) | model.task.answer(output)
            if top > 1:
                answer["runners_up"] = [
                    {"label": model.labels[other], "probability": round(float(output[other]), 6)}
                    for other in np.argsort(-output, kind="stable")[1:top]
                ]
            if things is not None:
                answer["entities"] = things[at]
            if explainer:
                answer["explanation"] = explainer.explain(answer["text"], answer["label"])
            if threshold:
                passes = dict(zip(model.labels, threshold.passes(output, found["familiarity"][at]), strict=True))
                answer["label"] = answer["label"] if passes[answer["label"]] else None
                if "labels" in answer:
                    answer["labels"] = {label: share for label, share in answer["labels"].items() if passes[label]}
            yield answer
    if cut:
        _LOG.warning("The network read only the start of %d of the texts, %d tokens at most.", cut, model.max_length)
