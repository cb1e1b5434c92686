"""Trains Text Concept Vector on texts alone."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.data.corpus import Corpus, read_shard, write_corpus
from tcv_keras.errors import InputError
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.layers.units import Units, is_phrase
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.text_concept_vector import TextConceptVector
from tcv_keras.training import building
from tcv_keras.training.counting import count_units, inverse_frequencies
from tcv_keras.training.embedding import VectorTrainer
from tcv_keras.training.fitting import Journal
from tcv_keras.training.recipes import Recipe
from tcv_keras.vectors.files import write_word2vec
from tcv_keras.vectors.lexicon import build_lexicon

_LOG = logging.getLogger(__name__)
_LARGE_CORPUS = 10_000  # Texts. Above it, units that occur in only a few are noise.
_SKIP_GRAM_BUDGET, _TEXT_BUDGET = 20e6, 150e6  # Units to train on when the epochs are left open.
_INFERENCE_SAMPLE = 2048


def train_text_vectors(
    texts: Sequence[str], knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> TextConceptVector:
    """Also writes the skip-gram vectors of words and concepts to the journal's `vectors.txt`."""
    large = len(texts) > _LARGE_CORPUS
    use_pretrained = recipe.vectors.lower() != "none" and recipe.pretrained_share > 0
    lexicon = build_lexicon(texts, knowledge, recipe.vectors if use_pretrained else None, min_count=1 + large)
    conceptualizer = building.build_conceptualizer(lexicon, recipe)
    # Without a knowledge base, the paper's method is Paragraph Vector on words.
    kinds = [kind for kind in recipe.units if kind != "concepts" or knowledge.concept_count] or ["words"]

    with journal.scratch() as scratch:
        corpus = write_corpus(texts, conceptualize_chunks(conceptualizer).batch, scratch)
        units, counts, spread = count_units(corpus.chunks(), kinds, 1 + 2 * large, 2 + 3 * large, recipe.max_units)
        if not counts[~is_phrase(units.array("keys"))].any():
            raise InputError(
                "The texts hold nothing to train on. Add words to --units, or use a --kb that covers them."
            )
        layer = _train(corpus, units, counts, recipe, journal)
    if journal.folder and journal.writes:
        names = units.names(lexicon.knowledge.words, lexicon.knowledge.concept_names)
        rows = [
            row
            for row in np.argsort(-counts, kind="stable")[:-1]
            if " " not in names[row] or names[row].startswith("concept:")
        ]
        write_word2vec(journal.folder / "vectors.txt", [names[row] for row in rows], layer.inputs.numpy()[rows])

    if recipe.inference_steps:
        outputs = _whitened(layer.outputs.numpy(), counts)
        sample = outputs[np.random.default_rng(0).choice(len(counts), _INFERENCE_SAMPLE, p=counts / counts.sum())]
        inference = TextInference(sample - sample.mean(axis=0), recipe.inference_steps)
        pool = UnitPool(units, (counts > 0).astype(np.float32), outputs, distinct=False)
    else:
        idf = inverse_frequencies(spread, len(texts))
        inference, pool = (
            None,
            UnitPool(units, idf, _whitened(layer.outputs.numpy(), spread * idf), distinct=True),
        )
    pretrained = building.pooled_table(lexicon, recipe) if use_pretrained else None
    return TextConceptVector(conceptualizer, pool, inference, pretrained, recipe.pretrained_share)


def conceptualize_chunks(conceptualizer: Conceptualizer) -> OverTexts:
    return OverTexts(
        conceptualizer, lambda words: (words.ids, conceptualizer.senses(words, conceptualizer.match(words)))
    )


def _train(corpus: Corpus, units: Units, counts: np.ndarray, recipe: Recipe, journal: Journal) -> SkipGram:
    layer = SkipGram(units.count, recipe.dimensions, recipe.window, recipe.loss, recipe.cbow)
    trainer = VectorTrainer(layer, counts, recipe.vector_rate, recipe.subsample, recipe.workers, recipe.seed)
    in_windows = ~is_phrase(units.array("keys"))
    window_epochs = recipe.skip_gram_epochs or int(np.clip(round(_SKIP_GRAM_BUDGET / counts[in_windows].sum()), 1, 10))
    text_epochs = recipe.text_epochs or int(np.clip(round(_TEXT_BUDGET / counts.sum()), 3, 20))
    # A shard's text vectors are needed only while they shape the output vectors, so it has all its passes at once.
    stages = [("window", shard) for _ in range(window_epochs) for shard in corpus.shards]
    window_stages = len(stages)
    stages += [("text", shard) for shard in corpus.shards]
    done = 0
    if saved := journal.load("vectors"):
        layer.set_weights(saved[0])
        done = saved[1][0]
        _LOG.info("Resuming the vectors at stage %d of %d.", done, len(stages))

    reader = _UnitReader(units)
    passes = window_stages + len(corpus.shards) * text_epochs
    passes_done = done + max(0, done - window_stages) * (text_epochs - 1)
    with tqdm(
        total=passes, initial=passes_done, desc="Training vectors", unit="pass", leave=False, disable=None
    ) as bar:
        for stage, (kind, shard) in list(enumerate(stages))[done:]:
            trainer.rng = np.random.default_rng([recipe.seed, stage])
            ids, texts = reader.read(shard)
            trainer.use_units(in_windows if kind == "window" else counts > 0)
            if kind == "window":
                kept = in_windows[ids]
                trainer.window_pass(ids[kept], texts[kept], (stage / window_stages, (stage + 1) / window_stages))
                bar.update()
            else:
                trainer.start_texts(texts[-1] + 1)
                for epoch in range(text_epochs):
                    own = np.array([epoch, epoch + 1]) / text_epochs
                    overall = (stage - window_stages + own) / len(corpus.shards)
                    trainer.text_pass(ids, texts, tuple(own), tuple(overall))
                    bar.update()
            journal.save("vectors", layer.get_weights(), [stage + 1])
    if not np.isfinite(layer.outputs.numpy()).all():
        raise InputError("Training the vectors diverged. Lower --vector_rate.")
    return layer


class _UnitReader:
    """Reads a shard as unit ids and text numbers, and remembers the last one."""

    def __init__(self, units: Units) -> None:
        spec = tf.TensorSpec([None], tf.int32)
        self._bag = tf.function(
            lambda ids, senses: units.bag(Words.of(ids), senses, distinct=False), input_signature=[spec, spec]
        )
        self._last: dict[Path, tuple[np.ndarray, np.ndarray]] = {}

    def read(self, shard: Path) -> tuple[np.ndarray, np.ndarray]:
        if shard not in self._last:
            ids, texts, first = [], [], 0
            for chunk in read_shard(shard):
                text, unit = self._bag(*chunk)
                ids.append(unit.numpy())
                texts.append(text.numpy() + first)
                first += int(np.count_nonzero(chunk[0] == 0))
            self._last = {shard: (np.concatenate(ids), np.concatenate(texts))}
        return self._last[shard]


def _whitened(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centres vectors and gives them unit variance in every direction, as seen under `weights`."""
    shares = (weights / weights.sum()).astype(np.float32)
    centred = vectors - shares @ vectors
    variances, directions = np.linalg.eigh((centred.T * shares) @ centred)
    # The floor keeps directions that training never moved from being blown up into noise.
    scales = np.maximum(variances, 0.01 * variances.mean() + 1e-12) ** -0.5
    return centred @ (directions * scales) * (weights > 0)[:, None]
