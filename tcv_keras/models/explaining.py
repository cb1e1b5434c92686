"""Which words and concepts drove a classifier's answer."""

import collections
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.arrays import unpack_strings
from tcv_keras.layers.indexing import Words
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.text.tokens import normal_forms, with_marks

MOST_TOKENS = 500  # The work grows with the square of the length.
_TOP_CONCEPTS = 5
_LEAST_ATTENTION = 0.01  # To be listed with its word.


class Explainer:
    """A word's weight is how far the answer's log-odds fall when the text is read without it.

    The words of an entity go together. A concept's weight is that of its words, times their attention on it.
    """

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._names = unpack_strings(model.conceptualizer.array("concept_text"))
        self._answer = OverTexts(model.conceptualizer, model.answer)
        self._read = OverTexts(model.conceptualizer, self._concepts)

    def _concepts(self, words: Words) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For one text: entity lengths [tokens], and concepts with their attention [tokens, concepts]."""
        model, conceptualizer = self._model, self._model.conceptualizer
        matches = conceptualizer.match(words)
        if isinstance(model, CCRCNN) and model.concept_vectors is not None:
            return (
                matches.lengths,
                conceptualizer.typical_concepts(matches.entities),
                model.attention_by_token(words),
            )
        senses = conceptualizer.senses(words, matches)[:, None]
        return matches.lengths, senses, tf.ones_like(senses, tf.float32)

    def explain(self, text: str, label: str) -> dict[str, Any]:
        """`words` in order of weight, each with its `position` among the tokens, and the leading `concepts`."""
        every_token = next(normal_forms([text], self._model.conceptualizer.rule)).split()
        tokens = every_token[:MOST_TOKENS]
        written = with_marks(tokens, text) if self._model.conceptualizer.has_marks else tokens
        lengths, concepts, attention = self._read.batch([" ".join(written)])
        spans, end = [], min(len(tokens), len(lengths) - 1)
        while end > 0:
            spans.append((end - max(1, int(lengths[end - 1])), end))
            end = spans[-1][0]
        variants = [" ".join(written[:start] + written[end:]) for start, end in [(0, 0), *spans]]
        chances = self._answer(variants)["probabilities"][:, self._model.labels.index(label)].clip(1e-12, 1 - 1e-7)
        odds = np.log(chances) - np.log1p(-chances)
        words: list[dict[str, Any]] = []
        by_concept: dict[str, float] = collections.defaultdict(float)
        for (start, end), weight in zip(spans, (odds[0] - odds[1:]).tolist(), strict=True):
            attended = sorted(zip(attention[end - 1].tolist(), concepts[end - 1].tolist(), strict=True), reverse=True)
            shares = [
                {"concept": self._names[concept], "attention": round(share, 4)}
                for share, concept in attended
                if concept and share >= _LEAST_ATTENTION
            ]
            words.append(
                {
                    "text": " ".join(tokens[start:end]),
                    "position": start,
                    "weight": round(weight, 4),
                    "concepts": shares,
                }
            )
            for share, concept in attended:
                if concept:
                    by_concept[self._names[concept]] += weight * share
        leading = sorted(by_concept.items(), key=lambda item: -item[1])[:_TOP_CONCEPTS]
        return {
            "words": sorted(words, key=lambda word: -word["weight"]),
            "concepts": [{"concept": name, "weight": round(weight, 4)} for name, weight in leading if weight > 0],
            "unexplained_tokens": len(every_token) - len(tokens),
        }
