"""Shrinks a model to a budget: its vocabulary, and with it the knowledge base, and if need be its encoder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError
from tcv_keras.export.checking import keras_output
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_model import TextModel

_FEWEST_WORDS = 200
_CLOSE_ENOUGH = 0.93
_MOST_CONVERSIONS = 6


def fit_budget(
    model: TextModel, content: bytes, convert: Callable[[TextModel], bytes], megabytes: float
) -> tuple[TextModel, bytes]:
    """The model with about as many of its best-ranked words as fit, and its file. `content` is the whole model's."""
    budget = megabytes * 1e6
    if len(content) <= budget:
        return model, content
    encoder_bytes = model.encoder.transformer.count_params() / 2 if model.encoder else 0  # At the very least.
    if budget < encoder_bytes and (lighter := model.lighter()):
        return fit_budget(lighter, convert(lighter), convert, megabytes)
    if budget < encoder_bytes or (model.encoder and not isinstance(model, CCRCNN)):
        raise InputError(f"This model needs its encoder, and {len(content) / 1e6:.1f} MB with it. Raise --max_size_mb.")
    knowledge = model.conceptualizer.knowledge()
    ranks = model.conceptualizer.array("word_ranks")
    order = np.lexsort(
        (
            -knowledge.entity_counts[knowledge.trie_roots * (knowledge.trie_roots <= knowledge.entity_count)],
            ranks,
        )
    )

    def keeping(count: int) -> tuple[TextModel, bytes]:
        words = knowledge.reserved_words()
        words[order[:count]] = True
        words[knowledge.lemmas[words]] = True
        smaller = model.subset(words)
        return smaller, convert(smaller)

    fewest = min(_FEWEST_WORDS, len(order))
    best = keeping(fewest)
    if len(best[1]) > budget and (lighter := model.lighter()):
        return fit_budget(lighter, convert(lighter), convert, megabytes)
    if len(best[1]) > budget:
        raise InputError(
            f"This model needs {len(best[1]) / 1e6:.2f} MB with almost no vocabulary. Raise --max_size_mb."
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


def pruning_cost(
    model: TextModel, pruned: TextModel, dev: Examples, before: np.ndarray, after: np.ndarray
) -> dict[str, Any]:
    """Compares the whole Keras model's development outputs with those of the pruned file."""
    cost: dict[str, Any] = {
        "words_before": model.conceptualizer.vocabulary_size,
        "words_after": pruned.conceptualizer.vocabulary_size,
    }
    task = model.task
    if not task.main_metric:
        return cost | {"dev_mean_cosine": float((before * after).sum(axis=1).mean())}
    if held_out := model.held_out:
        if not held_out["metrics"]:
            return cost | {"answers_kept_by_fewer_words": float(task.compare(after, before)[0].mean())}
        # The model went on to learn these texts, so only what was measured before that tells the cost.
        cost |= {"without_encoder": pruned.encoder is None, "dev_accuracy_before": held_out["metrics"]["accuracy"]}
        unpruned = model.lighter() if pruned.encoder is None else model
        assert unpruned is not None
        return cost | {
            "dev_accuracy_after": held_out["lighter_accuracy"]
            if unpruned is not model
            else cost["dev_accuracy_before"],
            "answers_kept_by_fewer_words": float(
                task.compare(after, keras_output(unpruned, dev.text_columns))[0].mean()
            ),
        }
    for name, outputs in (("before", before), ("after", after)):
        cost[f"dev_{task.main_metric}_{name}"] = task.metrics(task.truth(dev), outputs)[task.main_metric]
    return cost
