"""Altered copies of texts, for a teacher to label."""

import functools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tcv_keras.knowledge.arrays import owners_of, starts_of
from tcv_keras.knowledge.store import KnowledgeBase

_SWAP, _DROP, _SPLICE = 0.25, 0.1, 0.3  # The chances for an entity, for a word and for a text.
_SIBLINGS = 30


class Augmenter:
    """Swaps entities for siblings under their concept, drops words, and gives some texts the end of another."""

    def __init__(self, knowledge: KnowledgeBase, texts: Sequence[str], seed: int) -> None:
        self._knowledge, self._texts, self._rng = knowledge, texts, np.random.default_rng(seed)
        self._rows = np.lexsort((-knowledge.entity_given_concept, knowledge.concepts))
        self._starts = starts_of(knowledge.concepts, knowledge.concept_count + 1)
        self._owners = owners_of(knowledge.concept_starts)
        self._name = functools.cache(knowledge.entity_name)

    def alter(self, text: str, entities: Iterable[tuple[str, int]]) -> str:
        """`entities` are the text's entities: their tokens with spaces between, and their concept there."""
        for tokens, concept in entities:
            if self._rng.random() < _SWAP:
                text = self.swap(text, tokens, concept)
        words = text.split()
        if self._rng.random() < _SPLICE:
            other, share = self._texts[int(self._rng.integers(len(self._texts)))].split(), self._rng.uniform(0.3, 0.7)
            words = words[: round(share * len(words))] + other[round(share * len(other)) :]
        return " ".join(word for word in words if self._rng.random() >= _DROP)

    def swap(self, text: str, tokens: str, concept: int) -> str:
        """Draws the sibling by P(e|c), among the concept's most typical members."""
        members = self._rows[self._starts[concept] : self._starts[concept + 1]][:_SIBLINGS]
        rows = [row for row in members if self._name(self._owners[row]) != tokens]
        if not rows:
            return text
        weights = self._knowledge.entity_given_concept[rows].astype(float)
        sibling = self._name(self._owners[self._rng.choice(rows, p=weights / weights.sum())])
        pattern = r"(?i)\b" + r"\W*".join(map(re.escape, tokens.split())) + r"\b"
        return re.sub(pattern, lambda found: sibling.title() if found[0].istitle() else sibling, text, count=1)
