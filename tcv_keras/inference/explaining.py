"""Which words and concepts drove a classifier's answer."""

import collections
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.batch_runner import STRINGS, BatchRunner
from tcv_keras.layers.indexing import Words, size
from tcv_keras.models.base import Classifier
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.text.batching import batches
from tcv_keras.text.tokens import as_strings, normal_forms, with_marks

MOST_TOKENS = 500  # The work grows with the square of the length.
_TOP_CONCEPTS = 5
_LEAST_ATTENTION = 0.01  # To be listed with its word.
_LEAST_EFFECT = 0.1  # In log-odds. It moves no probability by more than 0.025.
_NOTHING = -1  # The place to hide in a text that is read as it is.


def concepts_bore(probability: np.ndarray, with_them_hidden: np.ndarray) -> bool:
    return bool(abs(_as_log_odds(probability) - _as_log_odds(with_them_hidden)) >= _LEAST_EFFECT)


def _as_log_odds(probabilities: np.ndarray) -> np.ndarray:
    chances = probabilities.clip(1e-12, 1 - 1e-7)
    return np.log(chances) - np.log1p(-chances)


class Explainer:
    """A word's weight is how far the answer's log-odds fall when the text is read without it.

    The words of an entity go together. The weight of its concepts is how far the log-odds fall when the words stay
    and the concepts are hidden, and they share it by their attention. In a run from the first release, they share
    the weight of the words.
    """

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._names = unpack_strings(model.conceptualizer.array("concept_text"))
        self._read = BatchRunner(model.conceptualizer, self._concepts)
        self._answer = tf.function(self._answer_hiding, [STRINGS, tf.TensorSpec([None], tf.int32)], autograph=False)

    def _answer_hiding(self, texts: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """Each text's probabilities, without the concepts of the entity that ends at its place."""
        words = self._model.conceptualizer.read(texts)
        hidden = tf.equal(tf.range(size(words.ids)), tf.gather(words.starts[:-1] + places, words.text))
        return self._model.answer(words._replace(hidden=tf.cast(hidden, tf.int32)))["probabilities"]

    def _log_odds(self, variants: list[tuple[str, int]], label: str) -> np.ndarray:
        places = iter(place for _, place in variants)
        answers = [
            self._answer(as_strings(texts), tf.constant([next(places) for _ in texts])).numpy()
            for texts in batches(text for text, _ in variants)
        ]
        return _as_log_odds(np.concatenate(answers)[:, self._model.labels.index(label)])

    def _concepts(self, words: Words) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For one text: entity lengths [tokens], and concepts with their attention [tokens, concepts]."""
        model, conceptualizer = self._model, self._model.conceptualizer
        if isinstance(model, CCRCNN) and model.concept_vectors is not None:
            matches = model.reading(words).matches
            return matches.lengths, conceptualizer.typical_concepts(matches.entities), model.attention_by_token(words)
        matches = conceptualizer.match(words)
        senses = conceptualizer.senses(words, matches)[:, None]
        return matches.lengths, senses, tf.ones_like(senses, tf.float32)

    def explain(self, text: str, label: str) -> dict[str, Any]:
        """`words` in order of weight, each with its `position` among the tokens, and the leading `concepts`."""
        conceptualizer = self._model.conceptualizer
        every_token = next(normal_forms([text], conceptualizer.rule)).split()
        tokens = every_token[:MOST_TOKENS]
        written = with_marks(tokens, text) if conceptualizer.has_marks else tokens
        whole = " ".join(written)
        lengths, concepts, attention = self._read.batch([whole])
        spans, end = [], min(len(tokens), len(lengths) - 1)
        while end > 0:
            spans.append((end - max(1, int(lengths[end - 1])), end))
            end = spans[-1][0]
        hidden = [end - 1 for _, end in spans if lengths[end - 1] and conceptualizer.rule > 1]
        variants = [(" ".join(written[:start] + written[end:]), _NOTHING) for start, end in [(0, 0), *spans]]
        odds = self._log_odds([*variants, *((whole, place) for place in hidden)], label)
        falls = (odds[0] - odds[1:]).tolist()
        effects = dict(zip(hidden, falls[len(spans) :], strict=True))

        words: list[dict[str, Any]] = []
        by_concept: dict[str, float] = collections.defaultdict(float)
        for (start, end), weight in zip(spans, falls, strict=False):
            last = end - 1
            attended = sorted(zip(attention[last].tolist(), concepts[last].tolist(), strict=True), reverse=True)
            bore = abs(effects.get(last, _LEAST_EFFECT)) >= _LEAST_EFFECT
            named = [(self._names[concept], share) for share, concept in attended if concept and bore]
            shares = [
                {"concept": name, "attention": round(share, 4)} for name, share in named if share >= _LEAST_ATTENTION
            ]
            words.append(
                {"text": " ".join(tokens[start:end]), "position": start, "weight": round(weight, 4), "concepts": shares}
            )
            for name, share in named:
                by_concept[name] += effects.get(last, weight) * share
        leading = sorted(by_concept.items(), key=lambda item: -item[1])[:_TOP_CONCEPTS]
        return {
            "words": sorted(words, key=lambda word: -word["weight"]),
            "concepts": [{"concept": name, "weight": round(weight, 4)} for name, weight in leading if weight > 0],
            "unexplained_tokens": len(every_token) - len(tokens),
        }
