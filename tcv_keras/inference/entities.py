"""Finds the entities of texts, and says what a knowledge base knows of them.

`find_entities` is the graph that the SavedModel shares. `EntityDescriber` serves `tcv conceptualize`,
`describe_term` serves `tcv kb show`, and `measure_gaps` serves `tcv kb check`.
"""

import collections
import functools
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.inference.answer_graph import JsonLines
from tcv_keras.inference.listed_entities import listed_entities
from tcv_keras.knowledge.packing import SCALE, unpack_strings
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, list_places, take
from tcv_keras.layers.matching import match_entities
from tcv_keras.layers.speller import Speller
from tcv_keras.models import own_lists
from tcv_keras.models.reading import Reading
from tcv_keras.plan.defaults import TYPICAL_CONCEPTS
from tcv_keras.text.batching import batches
from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.text.tokens import END, TERMINATORS, tokenize, whole_characters

_LISTED_WORDS = 20


def find_entities(
    conceptualizer: Conceptualizer, words: Words, tokens: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """Gives, for each entity in order, the text it is `in`, its `id`, its `words` as found, and its `sense`.

    Its `concept` names that sense. For a listed thing it is a concept that the list gave it, if the sense has one.
    It is `guessed` if the words came with a model's reading, which mended a slip in them.

    `tokens` are the strings of the words, where the caller has them already.
    """
    if tokens is None:
        tokens = tokenize(words.raw, conceptualizer.rule).values
    reading = words.reading or Reading(conceptualizer, words)
    matches = reading.matches
    ends = tf.cast(tf.where(matches.lengths > 0)[:, 0], tf.int32)
    back = tf.range(conceptualizer.longest - 1, -1, -1)
    tokens = tf.gather(tokens, tf.maximum(ends[:, None] - back, 0))
    spelt = tf.where(back < tf.gather(matches.lengths, ends)[:, None], tokens, "")
    entities, senses = tf.gather(matches.entities, ends), tf.gather(conceptualizer.senses(words, matches), ends)
    return {
        "in": tf.gather(words.text, ends),
        "id": entities,
        "words": tf.strings.strip(tf.strings.reduce_join(spelt, 1, separator=" ")),
        "guessed": tf.gather(reading.guessed, ends),
        "sense": senses,
        "concept": _listed_concepts(conceptualizer, entities, senses) if conceptualizer.has_listings else senses,
    }


def _listed_concepts(conceptualizer: Conceptualizer, entities: tf.Tensor, senses: tf.Tensor) -> tf.Tensor:
    tables = conceptualizer.tables
    places, _ = list_places(tables["concept_starts"], entities, TYPICAL_CONCEPTS)
    concepts = take(tables["concepts"], places)
    fits = tf.cast(
        (take(tables["lists"], places) > 0) & (take(tables["clusters"], concepts) == senses[:, None]), tf.int32
    )
    first = tf.gather(concepts, tf.argmax(fits * tf.range(TYPICAL_CONCEPTS, 0, -1), 1), batch_dims=1)
    return tf.where(tf.reduce_max(fits, 1) > 0, first, senses)


class EntityDescriber:
    """Finds entities as a model with this conceptualizer and speller does."""

    def __init__(self, conceptualizer: Conceptualizer, speller: Speller | None = None) -> None:
        def read(words: Words) -> Words:
            return words._replace(reading=Reading(conceptualizer, words, speller))

        self._knowledge = conceptualizer.knowledge()
        self._find = BatchRunner(conceptualizer, lambda words: find_entities(conceptualizer, read(words)))
        self._locate = BatchRunner(conceptualizer, lambda words: listed_entities(conceptualizer, read(words)))
        has_listings = conceptualizer.has_listings
        self._listings = JsonLines(unpack_strings(conceptualizer.array("listing_text")) if has_listings else [])

    @classmethod
    def of(cls, knowledge: KnowledgeBase, *settings: Any) -> "EntityDescriber":
        """Needs no model, and mends slips only in listed names. `settings` are the conceptualizer's."""
        speller = own_lists.speller(knowledge, ()) if len(knowledge.own_entities) else None
        return cls(Conceptualizer(knowledge, *settings), speller)

    def describe(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each text with its entities: their words, chosen concept, entropy, and the senses that they could have.

        A thing of the user's lists also has all that it has in a classifier's answer.
        """
        knowledge = self._knowledge
        for batch in batches(texts):
            rows: list[dict[str, Any]] = [{"text": text, "entities": []} for text in batch]
            found = self._find.batch(batch)
            things = self._listed(batch)
            # A long text names an entity many times over, and its senses are described once.
            candidates = functools.cache(functools.partial(_senses, knowledge))
            columns = (found[name] for name in ("in", "id", "words", "concept", "guessed"))
            for text, entity, words, concept, guessed in zip(*columns, strict=True):
                rows[text]["entities"].append(
                    {
                        "text": words.decode(),
                        "concept": knowledge.concept_names[concept],
                        "guessed": bool(guessed),
                        "entropy": int(knowledge.entropies[entity]) / 1000,
                        "candidates": list(candidates(entity)),
                    }
                    | (next(things) if knowledge.listings[entity] else {})
                )
            yield from rows

    def _listed(self, texts: list[str]) -> Iterator[dict[str, Any]]:
        for text, rows in zip(texts, self._locate.batch(list(map(whole_characters, texts))).tolist(), strict=True):
            for start, end, entry, guessed in (row for row in rows if row[2]):
                place = {"text": text[start:end], "start": start, "end": end}
                yield place | self._listings[entry] | {"guessed": bool(guessed)}


def describe_term(knowledge: KnowledgeBase, term: str) -> dict[str, Any] | None:
    """The concepts of a term that is one entity as a whole, or else None."""
    conceptualizer = Conceptualizer(knowledge)
    words = conceptualizer.read([term])
    # The match runs eagerly, because tracing takes far longer than matching one term.
    settings = conceptualizer.bucket_width, conceptualizer.longest, conceptualizer.rule
    matches = match_entities(words.ids, conceptualizer.tables, *settings, words.marks)
    # A name is stored without the full stop of "Acme Corp." or the mark of "Yahoo!".
    inside = [place for place, word in enumerate(words.ids.numpy()[:-1]) if knowledge.words[word] not in TERMINATORS]
    if not inside or matches.lengths[inside[-1]] != inside[-1] - inside[0] + 1:
        return None
    entity = int(matches.entities[inside[-1]])
    return {
        "entity": knowledge.entity_name(entity),
        "entropy": int(knowledge.entropies[entity]) / 1000,
        "concepts": [
            {
                "concept": knowledge.concept_names[knowledge.concepts[row]],
                "concept_given_entity": float(f"{knowledge.concept_given_entity[row]:.4g}"),
                "entity_given_concept": float(f"{knowledge.entity_given_concept[row]:.4g}"),
            }
            for row in range(*knowledge.concept_starts[entity : entity + 2])
        ],
        "senses": _senses(knowledge, entity),
    }


def _senses(knowledge: KnowledgeBase, entity: int) -> list[dict[str, Any]]:
    rows = slice(*knowledge.concept_starts[entity : entity + 2])
    own = knowledge.concepts[rows][(knowledge.lists[rows] > 0) & (knowledge.listings[entity] > 0)]
    listed = {knowledge.clusters[concept]: concept for concept in own[::-1]}
    return [
        {
            "concept": knowledge.concept_names[listed.get(knowledge.senses[row], knowledge.senses[row])],
            "probability": int(knowledge.sense_priors[row]) / SCALE,
        }
        for row in range(*knowledge.sense_starts[entity : entity + 2])
    ]


def measure_gaps(knowledge: KnowledgeBase, texts: Iterable[str]) -> dict[str, Any]:
    """How much of the texts the entities cover, and the words outside them that most texts have."""
    conceptualizer = Conceptualizer(knowledge)

    def cover(words: Words) -> tuple[tf.Tensor, ...]:
        matches = conceptualizer.match(words)
        return tokenize(words.raw, conceptualizer.rule).values, words.text, matches.spread(matches.entities)

    read = BatchRunner(conceptualizer, cover)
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
