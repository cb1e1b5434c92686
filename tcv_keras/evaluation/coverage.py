"""How much of the training text the knowledge base covers, and how much a model will not read."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, scatter_add
from tcv_keras.models.inference import OverTexts

_MOST_TEXTS = 100_000


@dataclasses.dataclass(frozen=True)
class Coverage:
    texts: int  # Looked at: all, or an even sample of a large corpus.
    token_share: float  # In an entity.
    text_share: float  # With an entity.
    cut_texts: int
    max_length: int | None

    def lines(self) -> list[str]:
        lines = [
            f"The knowledge base covers {self.token_share:.0%} of the tokens, in {self.text_share:.0%} of the texts."
        ]
        if self.cut_texts:
            lines.append(
                f"The network reads only the first {self.max_length} tokens of {self.cut_texts:,} "
                f"in {self.texts:,} texts. --max_length raises that."
            )
        return lines


def measure_coverage(texts: Sequence[str], knowledge: KnowledgeBase, max_length: int | None) -> Coverage:
    conceptualizer = Conceptualizer(knowledge)

    def count(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
        return words.lengths, scatter_add(words.text, conceptualizer.match(words).lengths, words.text_count)

    lengths, covered = OverTexts(conceptualizer, count)(texts[:: 1 + len(texts) // _MOST_TEXTS])
    cut = int((lengths > max_length).sum()) if max_length else 0
    return Coverage(
        len(lengths),
        float(covered.sum() / max(lengths.sum(), 1)),
        float((covered > 0).mean()),
        cut,
        max_length,
    )
