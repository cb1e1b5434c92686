"""Builds the layers that the families' models start with."""

import functools
from typing import TypeVar

import numpy as np
from sklearn.preprocessing import normalize

from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.lexicon import FindVectors, Lexicon, WordCounts, concept_vectors
from tcv_keras.encoders.loading import build_encoder
from tcv_keras.encoders.word_vectors import piece_vectors
from tcv_keras.knowledge.packing import on_int8_grid
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.models.base import Classifier
from tcv_keras.models.own_lists import speller
from tcv_keras.plan.settings import Attending, Encoding, KnowledgeSettings, ModelSettings
from tcv_keras.text.privacy import UniqueTexts
from tcv_keras.text.tokens import RULE

Model = TypeVar("Model", bound=Classifier)

_COMMON_SHARE = 0.02
_ELEMENT_SIZE = 0.3  # The usual initialisers work well where a vector's elements have this root mean square.


def conceptualizer(lexicon: Lexicon, settings: KnowledgeSettings) -> Conceptualizer:
    return Conceptualizer(
        lexicon.knowledge, *settings.conceptualizing, lexicon.word_ranks, lexicon.known, longest=settings.longest_name
    )


def encoder(settings: Encoding, rule: int = RULE) -> Encoder:
    built = build_encoder(
        Checkpoint(settings.encoder),
        settings.encoder_blocks,
        settings.max_length,
        settings.tune_encoder,
        settings.tuned_blocks,
        settings.encoder_prompt,
        rule,
    )
    built.transformer.round_to_float16()
    return built


def vector_source(settings: ModelSettings) -> str | FindVectors:
    if isinstance(settings, Encoding) and settings.vectors == "encoder":
        return functools.partial(piece_vectors, Checkpoint(settings.encoder))
    return settings.vectors


def word_table(lexicon: Lexicon, tunable: bool) -> VectorTable:
    return VectorTable(lexicon.rows, _scaled(lexicon.vectors), tunable)


def concept_table(lexicon: Lexicon, settings: Attending) -> VectorTable | None:
    if not lexicon.knowledge.concept_count:
        return None
    vectors = _narrowed(concept_vectors(lexicon, settings.concept_name_weight), settings.concept_width)
    return VectorTable(np.arange(len(vectors)), _scaled(vectors))


def pooled_table(lexicon: Lexicon, width: int) -> VectorTable:
    """Word vectors to be summed over a text, with the commonest words made shorter (Arora et al. 2017)."""
    weights = _COMMON_SHARE / (_COMMON_SHARE + lexicon.shares)
    return VectorTable(lexicon.rows, on_int8_grid(_narrowed(lexicon.vectors, width) * weights[:, None]))


def _narrowed(vectors: np.ndarray, width: int) -> np.ndarray:
    if not 0 < width < vectors.shape[1]:
        return vectors
    return normalize(vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, : -width - 1 : -1])


def _scaled(vectors: np.ndarray) -> np.ndarray:
    return vectors * np.float32(_ELEMENT_SIZE * vectors.shape[1] ** 0.5)


def with_words_of(model: Model, texts: UniqueTexts) -> Model:
    """A copy whose vocabulary and speller also have the words of further `texts`. Existing ids stay."""
    reader = model.conceptualizer
    former = reader.knowledge()
    seen = WordCounts.of(texts, reader.rule).publishable(former, only_public=model.encoder is not None)
    knowledge = former.with_words(seen)
    ids = {word: index for index, word in enumerate(knowledge.words)}
    added = (0, len(ids) - reader.vocabulary_size)
    known = np.pad(reader.array("known"), added)
    known[[ids[word] for word in seen if any(map(str.isalnum, word))]] = 1
    words = model.word_vectors
    return model.replace(
        conceptualizer=reader.with_knowledge(knowledge, np.pad(reader.array("word_ranks"), added), known),
        word_vectors=model.encoder or VectorTable(np.pad(words.array("rows"), added), words.array("vectors")),
        speller=model.speller and speller(knowledge, [*(ids[word] for word in seen), *model.speller.real_word_ids()]),
    )
