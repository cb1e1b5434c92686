"""The entities of texts, as strings."""

import collections
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.models.inference import OverTexts
from tcv_keras.text.batching import batches
from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.text.tokens import END, tokenize

_LISTED_WORDS = 50


def find_entities(
    conceptualizer: Conceptualizer, words: Words, tokens: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """For each entity in order: the text it is `in`, its `id`, its `words` as found, and its `sense`.

    `tokens` are the strings of the words, where the caller has them already.
    """
    if tokens is None:
        tokens = tokenize(words.raw, conceptualizer.rule).values
    matches = conceptualizer.match(words)
    ends = tf.cast(tf.where(matches.lengths > 0)[:, 0], tf.int32)
    back = tf.range(conceptualizer.longest - 1, -1, -1)
    tokens = tf.gather(tokens, tf.maximum(ends[:, None] - back, 0))
    spelt = tf.where(back < tf.gather(matches.lengths, ends)[:, None], tokens, "")
    return {
        "in": tf.gather(words.text, ends),
        "id": tf.gather(matches.entities, ends),
        "words": tf.strings.strip(tf.strings.reduce_join(spelt, 1, separator=" ")),
        "sense": tf.gather(conceptualizer.senses(words, matches), ends),
    }


def measure_gaps(knowledge: KnowledgeBase, texts: Iterable[str]) -> dict[str, Any]:
    """How much of the texts the entities cover, and the words outside them that most texts have."""
    conceptualizer = Conceptualizer(knowledge)

    def cover(words: Words) -> tuple[tf.Tensor, ...]:
        matches = conceptualizer.match(words)
        return tokenize(words.raw, conceptualizer.rule).values, words.text, matches.spread(matches.entities)

    read = OverTexts(conceptualizer, cover)
    text_count = own_texts = covered_texts = token_count = covered_tokens = 0
    uncovered: collections.Counter[bytes] = collections.Counter()
    for batch in batches(texts):
        tokens, text, entities = read.batch(batch)
        is_covered = entities > 0
        own_texts += len(np.unique(text[np.isin(entities, knowledge.own_entities)]))
        text_count, covered_texts = text_count + len(batch), covered_texts + len(np.unique(text[is_covered]))
        token_count, covered_tokens = token_count + len(tokens) - len(batch), covered_tokens + int(is_covered.sum())
        uncovered.update(token for _, token in set(zip(text[~is_covered], tokens[~is_covered], strict=True)))
    counts = ((unicodedata.normalize("NFC", token.decode()), count) for token, count in uncovered.items())
    commonest = sorted(
        (-count, word)
        for word, count in counts
        if word != END and word not in FUNCTION_WORDS and any(map(str.isalpha, word))
    )
    return {
        "texts": text_count,
        "text_share": round(covered_texts / max(text_count, 1), 4),
        "own_text_share": round(own_texts / max(text_count, 1), 4) if len(knowledge.own_entities) else None,
        "token_share": round(covered_tokens / max(token_count, 1), 4),
        "uncovered_words": {word: -count for count, word in commonest[:_LISTED_WORDS]},
    }
