"""Converts a run's Keras model anew, for a TFLite file that is not the run's own: one in floats, or a smaller one.

A file is shrunk by its encoder's bits, then by its vocabulary and its knowledge base, and at last by its encoder.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from tcv_keras.errors import InputError, option
from tcv_keras.export.checking import EXACT, QUANTISED, SHRUNK, Export
from tcv_keras.export.contents import describe_contents
from tcv_keras.export.conversion import can_convert, convert
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.export.request import Request
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.models.vocabulary import with_only_words, without_rare_words
from tcv_keras.runs.older_runs import publishable
from tcv_keras.runs.run import Run

_LOG = logging.getLogger(__name__)
_FEWEST_WORDS = 200
_CLOSE_ENOUGH = 0.93
_MOST_CONVERSIONS = 6
_MOST_SCORED_TEXTS = 2000
_LEAST_KEPT_ANSWERS = 0.99
# Each step has the layers that get four bits, and how many elements of a rare piece share a byte. The file keeps the
# first three layers in one matrix, so they go together.
_HALF_A_BLOCK = ("query", "key", "value", "contract")
_Step = tuple[tuple[str, ...], int | None]
_EIGHT_BITS: _Step = ((), None)
_STEPS: tuple[_Step, ...] = (((), 3), (_HALF_A_BLOCK, 3), ((*_HALF_A_BLOCK, "merge", "expand"), 6))


def converted_anew(
    run: Run,
    engine: Engine,
    model: TextModel,
    request: Request,
    threshold: Threshold,
    form: Callable[[Flatbuffer, Threshold], bytes],
    too_large: bytes | None,
) -> Export:
    """`form` makes a file of a graph. The `engine` is the run's, and a smaller file's cost is measured against it.

    If the run's own file is `too_large`, the whole model need not be converted again to find that out.
    """
    if not can_convert(model):
        raise InputError("This model exports only as a SavedModel. Distil it with `tcv train --teacher`.")
    model, budget = publishable(model, run.config), 1e6 * (request.max_size_mb or np.inf)

    def converted(own: TextModel, step: _Step = _EIGHT_BITS) -> bytes:
        _LOG.info("Converting a model of %s words.", f"{own.conceptualizer.vocabulary_size:,}")
        # Familiarity has another scale without the encoder, so only a text with no known word is then marked.
        return form(
            convert(own, request.quantise, *step), NO_THRESHOLD if model.encoder and not own.encoder else threshold
        )

    if len(content := too_large or converted(model)) <= budget:
        facts: dict[str, Any] = {"carries": describe_contents(model, run.config)}
        return Export(content, Predictor(model), threshold, QUANTISED if request.quantise else EXACT, facts)

    smaller, step = model, _EIGHT_BITS
    if request.quantise and model.encoder and isinstance(model, Classifier) and budget >= _least_bytes(model):
        smaller = without_rare_words(model)
        for step in _STEPS:
            if len(content := converted(smaller, step)) <= budget:
                break
    smaller, content = fit_budget(smaller, content, functools.partial(converted, step=step), budget / 1e6)
    if threshold and model.encoder and not smaller.encoder:
        raise InputError(
            "This size leaves the encoder out, and the threshold holds only with it. "
            f"Raise {option('max_size_mb')}, or train with {option('recipe', 'small')}."
        )
    cost = _cost(run, engine, model, smaller, LiteEngine(content))
    if threshold.precision and cost["answers_kept_by_fewer_words"] < _LEAST_KEPT_ANSWERS:
        raise InputError(
            "At this size the model gives other answers, so its precision is no longer known. "
            f"Raise {option('max_size_mb')}, or give {option('threshold')}."
        )
    is_lighter = cost.get("without_encoder")
    tolerance = EXACT if not request.quantise else SHRUNK if smaller.encoder else QUANTISED
    facts = {"pruning": cost, "carries": describe_contents((is_lighter and model.lighter()) or model, run.config)}
    return Export(content, Predictor(smaller), NO_THRESHOLD if is_lighter else threshold, tolerance, facts)


def _least_bytes(model: TextModel) -> float:
    """An encoder takes at least half a byte for each weight of its dense layers."""
    return sum(np.prod(each.shape) for each in model.encoder.transformer.kernels) / 2 if model.encoder else 0


def fit_budget(
    model: TextModel, content: bytes, convert: Callable[[TextModel], bytes], megabytes: float
) -> tuple[TextModel, bytes]:
    """The model with about as many of its best-ranked words as fit, and its file. `content` is the whole model's."""
    budget = megabytes * 1e6
    if len(content) <= budget:
        return model, content
    encoder_bytes = _least_bytes(model)
    if budget < encoder_bytes and (lighter := model.lighter()):
        return fit_budget(lighter, convert(lighter), convert, megabytes)
    if budget < encoder_bytes or (model.encoder and not isinstance(model, Classifier)):
        raise InputError(
            f"This model needs its encoder, and {len(content) / 1e6:.1f} MB with it. Raise {option('max_size_mb')}."
        )
    order = _best_words_first(model)

    def keeping(count: int) -> tuple[TextModel, bytes]:
        smaller = with_only_words(model, order[:count])
        return smaller, convert(smaller)

    fewest = min(_FEWEST_WORDS, len(order))
    best = keeping(fewest)
    if len(best[1]) > budget and (lighter := model.lighter()):
        return fit_budget(lighter, convert(lighter), convert, megabytes)
    if len(best[1]) > budget:
        raise InputError(
            f"This model needs {len(best[1]) / 1e6:.2f} MB with almost no vocabulary. Raise {option('max_size_mb')}."
        )
    (low, low_size), (high, high_size) = (fewest, len(best[1])), (len(order), len(content))
    for _ in range(_MOST_CONVERSIONS):
        if low_size >= _CLOSE_ENOUGH * budget or high - low < 2:
            break
        # Later words add less and less, so that size grows roughly with the square root of their number.
        share = (0.98 * budget - low_size) / (high_size - low_size)
        count = max(low + 1, int((low**0.5 + share * (high**0.5 - low**0.5)) ** 2))
        tried = keeping(count)
        if len(tried[1]) <= budget:
            best, low, low_size = tried, count, len(tried[1])
        else:
            high, high_size = count, len(tried[1])
    return best


def _best_words_first(model: TextModel) -> np.ndarray:
    knowledge = model.conceptualizer.knowledge()
    entity_of_word = knowledge.trie_roots * (knowledge.trie_roots <= knowledge.entity_count)
    return np.lexsort((-knowledge.entity_counts[entity_of_word], model.conceptualizer.array("word_ranks")))


def _cost(run: Run, engine: Engine, model: TextModel, smaller: TextModel, file: Engine) -> dict[str, Any]:
    """Measures what the `file` of the `smaller` model loses. Only texts that the model has not learned give a score."""
    task, dev, is_lighter = model.task, run.dev(), smaller.encoder is None and model.encoder is not None
    lighter = model.lighter() if is_lighter else None
    before, after = (each.outputs(*dev.text_columns) for each in (Predictor(lighter) if lighter else engine, file))
    cost: dict[str, Any] = {
        "words_before": model.conceptualizer.vocabulary_size,
        "words_after": smaller.conceptualizer.vocabulary_size,
    }
    if not task.main_metric:
        return cost | {"dev_mean_cosine": float((before * after).sum(axis=1).mean())}
    cost |= {"without_encoder": is_lighter, "answers_kept_by_fewer_words": float(task.compare(after, before)[0].mean())}
    held_out, metric = run.held_out(engine), task.main_metric
    for part, is_in_part in (("dev", ~held_out.is_test), ("test", held_out.is_test)):
        if not (recorded := held_out.where(is_in_part)):
            continue
        recorded = recorded.take(range(0, len(recorded), 1 + len(recorded) // _MOST_SCORED_TEXTS))
        cost[f"{part}_{metric}_before"] = task.metrics(task.truth(recorded.examples), recorded.outputs)[metric]
        if not recorded.is_learned.any():
            cost[f"{part}_{metric}_after"] = file.score(recorded.examples).metrics()[metric]
        elif is_lighter and part == "dev":  # Only what was measured before the model learned these tells the cost.
            cost["dev_accuracy_without_encoder"] = held_out.accuracy_without_encoder
    if not any(name.endswith((f"{metric}_after", "accuracy_without_encoder")) for name in cost):
        _LOG.warning(
            "The model has learned its held-out texts, so they show only how many answers the smaller file keeps. "
            "To learn what it costs in %s, train with a separate test file.",
            metric,
        )
    return cost
