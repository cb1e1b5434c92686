"""How much of the training text the knowledge base covers, and how much a model will not read."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.errors import option
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.text.characters import sum_by

_MOST_TEXTS = 100_000


@dataclasses.dataclass(frozen=True)
class Coverage:
    texts: int  # This many texts were looked at. Of a large corpus, they are an even sample.
    token_share: float  # This share of the tokens is part of an entity.
    text_share: float  # This share of the texts has an entity.
    cut_texts: int
    max_length: int | None
    own_text_share: float | None  # This share of the texts names an entity of the user's list, if there is one.

    def lines(self) -> list[str]:
        lines = [
            f"The whole knowledge base covers {self.token_share:.0%} of the tokens, "
            f"in {self.text_share:.0%} of the texts."
        ]
        if self.own_text_share is not None:
            lines.insert(0, f"Your own list names something in {self.own_text_share:.0%} of the texts.")
        if self.cut_texts:
            lines.append(
                f"The network reads only the first {self.max_length} tokens of {self.cut_texts:,} "
                f"in {self.texts:,} texts. {option('max_length')} raises that."
            )
        return lines


def measure_coverage(texts: Sequence[str], knowledge: KnowledgeBase, max_length: int | None) -> Coverage:
    conceptualizer = Conceptualizer(knowledge)

    is_own = np.zeros(knowledge.entity_count + 1, np.int32)
    is_own[knowledge.own_entities] = 1

    def count(words: Words) -> tuple[tf.Tensor, ...]:
        matches = conceptualizer.match(words)
        by_token = matches.lengths, tf.gather(is_own, matches.entities)
        return words.lengths, *(sum_by(words.text, values, words.text_count) for values in by_token)

    lengths, covered, own = BatchRunner(conceptualizer, count)(texts[:: 1 + len(texts) // _MOST_TEXTS])
    cut = int((lengths > max_length).sum()) if max_length else 0
    return Coverage(
        len(lengths),
        float(covered.sum() / max(lengths.sum(), 1)),
        float((covered > 0).mean()),
        cut,
        max_length,
        float((own > 0).mean()) if is_own.any() else None,
    )
