"""A model's outputs as the answers that a user gets."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tcv_keras.inference.explaining import Explainer
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import REASONS, Judge, Threshold
from tcv_keras.models.base import Classifier
from tcv_keras.models.task import Classes
from tcv_keras.text.batching import stretches
from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import placed_in_mail

_LOG = logging.getLogger(__name__)

Answer = dict[str, Any]


def pair_answers(predictor: Predictor, pairs: Iterable[tuple[str, ...]]) -> Iterator[Answer]:
    """Yields an answer for each pair in order, holding only a few thousand of them in memory."""
    for batch in stretches(pairs):
        for pair, score in zip(batch, predictor.outputs(*zip(*batch, strict=True)), strict=True):
            yield dict(zip(predictor.task.text_inputs, pair, strict=True)) | predictor.task.answer(score)


def class_answers(
    predictor: Predictor,
    texts: Iterable[str],
    threshold: Threshold,
    top: int = 1,
    explainer: Explainer | None = None,
    reads_mail: bool = False,
) -> Iterator[Answer]:
    """Yields a classifier's answer for each text in order, holding only a few thousand of them in memory."""
    model, cut = predictor.model, 0
    assert isinstance(model, Classifier)
    for batch in stretches(texts):
        read = list(map(sender_text, batch)) if reads_mail else batch
        found = predictor.assess_with_cuts(read)
        cut += int(found["truncated"].sum())
        things = predictor.things(read) if model.names_things else None
        for at, (verdict, marks) in enumerate(_verdicts(model.task, found, threshold)):
            answer, output = {"text": batch[at]} | verdict, found["probabilities"][at]
            if top > 1:
                answer["runners_up"] = [
                    {"label": model.labels[other], "probability": round(float(output[other]), 6)}
                    for other in np.argsort(-output, kind="stable")[1:top]
                ]
            answer |= marks
            if things is not None:
                answer["entities"] = things[at] if read[at] == batch[at] else placed_in_mail(things[at], batch[at])
            if explainer:
                answer["explanation"] = explainer.explain(read[at], model.labels[output.argmax()])
            yield answer
    if cut:
        _LOG.warning("The model read only part of %d of the texts. Their answers are marked as truncated.", cut)


def _verdicts(task: Classes, found: Mapping[str, np.ndarray], threshold: Threshold) -> Iterator[tuple[Answer, Answer]]:
    """Each text's label with its probability, and then the marks that say how far to trust it."""
    judge = Judge(task)
    verdicts = {name: values.numpy().tolist() for name, values in judge(found, threshold).items()}
    for at, given in enumerate(judge.given(found, threshold)):
        reason = REASONS[verdicts["reason"][at]]
        label = None if reason else judge.names[verdicts["choice"][at]]
        answer: Answer = {"label": label, "probability": round(verdicts["probability"][at], 6)}
        if task.multi_label:
            shares = task.answer(found["probabilities"][at])["labels"]
            answer["labels"] = {name: share for name, share in shares.items() if given[task.labels.index(name)]}
        marks = {"truncated": bool(found["truncated"][at]), "unfamiliar": verdicts["unfamiliar"][at]}
        yield answer, ({"reason": reason} if reason else {}) | marks
