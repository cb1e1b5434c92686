"""From a recipe and a lexicon to the layers that all models start with."""

import functools

import numpy as np
from sklearn.preprocessing import normalize

from tcv_keras.encoders.checkpoint import Checkpoint, gpus_have_bfloat16
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.lexicon import FindVectors, Lexicon, concept_vectors
from tcv_keras.encoders.loading import build_encoder
from tcv_keras.encoders.word_vectors import piece_vectors
from tcv_keras.knowledge.packing import on_int8_grid
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.plan import Recipe
from tcv_keras.text.tokens import RULE

_COMMON_SHARE = 0.02
_ELEMENT_SIZE = 0.3  # The root mean square of a vector's elements, at which the usual initialisers work well.


def build_conceptualizer(lexicon: Lexicon, recipe: Recipe) -> Conceptualizer:
    return Conceptualizer(
        lexicon.knowledge, *recipe.conceptualizing, lexicon.word_ranks, lexicon.known, longest=recipe.longest_name
    )


def encoder(recipe: Recipe, rule: int = RULE) -> Encoder | None:
    if not recipe.has_encoder:
        return None
    settings = recipe.encoder_blocks, recipe.pooled_blocks, recipe.max_length, recipe.tune_encoder
    built = build_encoder(Checkpoint(recipe.encoder), *settings, recipe.tuned_blocks, recipe.encoder_prompt, rule)
    # bfloat16 has float32's range, so the loss needs no scaling.
    return built.in_precision("mixed_bfloat16") if built.tunable and gpus_have_bfloat16() else built


def vector_source(recipe: Recipe) -> str | FindVectors:
    if recipe.vectors == "encoder":
        return functools.partial(piece_vectors, Checkpoint(recipe.encoder))
    return recipe.vectors


def for_serving(trained: Encoder) -> Encoder:
    """In float32, whatever it was tuned in."""
    return trained if trained.transformer.compute_dtype == "float32" else trained.in_precision("float32")


def word_table(lexicon: Lexicon, recipe: Recipe) -> VectorTable:
    return VectorTable(lexicon.rows, _scaled(lexicon.vectors), recipe.tune_vectors)


def concept_table(lexicon: Lexicon, recipe: Recipe) -> VectorTable | None:
    if not lexicon.knowledge.concept_count:
        return None
    vectors = _narrowed(concept_vectors(lexicon, recipe.concept_name_weight), recipe.concept_width)
    return VectorTable(np.arange(len(vectors)), _scaled(vectors))


def pooled_table(lexicon: Lexicon, recipe: Recipe) -> VectorTable:
    """Word vectors to be summed over a text, with the commonest words made shorter (Arora et al. 2017)."""
    weights = _COMMON_SHARE / (_COMMON_SHARE + lexicon.shares)
    vectors = _narrowed(lexicon.vectors, recipe.pretrained_width) * weights[:, None]
    return VectorTable(lexicon.rows, on_int8_grid(vectors))


def _narrowed(vectors: np.ndarray, width: int) -> np.ndarray:
    if not 0 < width < vectors.shape[1]:
        return vectors
    return normalize(vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, : -width - 1 : -1])


def _scaled(vectors: np.ndarray) -> np.ndarray:
    return vectors * np.float32(_ELEMENT_SIZE * vectors.shape[1] ** 0.5)
