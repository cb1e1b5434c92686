"""Trains Text Concept Vector on texts alone."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.encoders.lexicon import build_lexicon, harmless_words
from tcv_keras.encoders.vector_files import write_word2vec
from tcv_keras.errors import InputError, option
from tcv_keras.knowledge.packing import on_int8_grid
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.layers.units import UnitPool, Units, is_phrase, unit_concepts
from tcv_keras.models.base import TextModel
from tcv_keras.models.text_concept_vector import EncodedText, TextConceptVector
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.tcv import EncodedPairSettings, TextVectorSettings
from tcv_keras.text.privacy import UniqueTexts
from tcv_keras.training import building, devices
from tcv_keras.training.linear import count_units, inverse_frequencies
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.tcv.corpus import write_corpus
from tcv_keras.training.tcv.passes import Passes

_LARGE_CORPUS = 10_000  # Among more texts than this, units that occur in only a few are noise.
_INFERENCE_SAMPLE = 2048
_PRETRAINED_WIDTH = 256


def train_text_vectors(
    plan: Plan[TextVectorSettings], texts: UniqueTexts, knowledge: KnowledgeBase, progress: TrainingProgress
) -> TextModel:
    """Trains the model, and writes its skip-gram vectors to `vectors.txt` in the folder of `progress`."""
    settings = plan.settings
    use_pretrained = settings.vectors.lower() != "none"
    needs_vectors = use_pretrained or isinstance(settings, EncodedPairSettings)
    lexicon = build_lexicon(texts, knowledge, building.vector_source(settings) if needs_vectors else None)
    conceptualizer = building.conceptualizer(lexicon, plan.knowledge)
    passes, units, counts, spread = learn_units(texts, conceptualizer, settings, progress)
    layer = passes.layer
    # These passes update rows in place, which workers cannot share. They take the chief's result.
    shared = devices.join().from_chief(layer.outputs.numpy().tobytes())
    layer.outputs.assign(np.frombuffer(shared, np.float32).reshape(layer.outputs.shape))
    if progress.folder:
        names = units.names(lexicon.knowledge.words, lexicon.knowledge.concept_names)
        rows = [
            row
            for row in np.argsort(-counts, kind="stable")[:-1]
            if " " not in names[row] or names[row].startswith("concept:")
        ]
        write_word2vec(progress.folder / "vectors.txt", [names[row] for row in rows], layer.inputs.numpy()[rows])

    if settings.inference_steps:
        outputs = _whitened(layer.outputs.numpy(), counts)
        sample = outputs[np.random.default_rng(0).choice(len(counts), _INFERENCE_SAMPLE, p=counts / counts.sum())]
        inference = TextInference(sample - sample.mean(axis=0), settings.inference_steps)
        pool = UnitPool(units, (counts > 0).astype(np.float32), outputs, distinct=False)
    else:
        idf = inverse_frequencies(spread, len(texts))
        inference = None
        pool = UnitPool(units, idf, _whitened(layer.outputs.numpy(), spread * idf), distinct=True)
    pretrained = building.pooled_table(lexicon, _PRETRAINED_WIDTH) if use_pretrained else None
    model = TextConceptVector(conceptualizer, pool, inference, pretrained, settings.pretrained_share)
    if isinstance(settings, EncodedPairSettings):
        return EncodedText(model, building.encoder(settings, knowledge.rule), building.concept_table(lexicon, settings))
    return model


def learn_units(
    texts: Sequence[str],
    conceptualizer: Conceptualizer,
    settings: TextVectorSettings,
    progress: TrainingProgress,
    on_shard: Callable[[np.ndarray], object] = len,
) -> tuple[Passes, Units, np.ndarray, np.ndarray]:
    """The finished passes, and what `count_units` found. `on_shard` is as for `Passes.train_texts`."""
    needed = harmless_words(conceptualizer.knowledge()), 3 if len(texts) > _LARGE_CORPUS else 1
    # Without a knowledge base, the paper's method is Paragraph Vector on words.
    kinds = [kind for kind in settings.units if kind != "concepts" or conceptualizer.concept_count] or ["words"]
    with progress.scratch() as scratch:
        corpus = write_corpus(texts, conceptualize_chunks(conceptualizer, kinds).batch, scratch, settings.workers)
        units, counts, spread = count_units(corpus.chunks(), kinds, *needed, settings.max_units)
        if not counts[~is_phrase(units.array("keys"))].any():
            raise InputError(
                f"The texts hold nothing to train on. Add words to {option('units')}, "
                f"or use a {option('kb')} that covers them."
            )
        passes = Passes(corpus, units, counts, settings, progress)
        if devices.join().is_chief:
            passes.train_concepts()
            passes.train_texts(on_shard)
    return passes, units, counts, spread


def conceptualize_chunks(conceptualizer: Conceptualizer, kinds: Sequence[str] = ()) -> BatchRunner:
    def chunk(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
        matches = conceptualizer.match(words)
        return words.ids, unit_concepts(kinds, matches, conceptualizer.senses(words, matches))

    return BatchRunner(conceptualizer, chunk)


def _whitened(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centres vectors and gives them unit variance in every direction, as seen under `weights`."""
    shares = (weights / weights.sum()).astype(np.float32)
    centred = vectors - shares @ vectors
    variances, directions = np.linalg.eigh((centred.T * shares) @ centred)
    # The floor keeps directions that training never moved from being blown up into noise.
    scales = np.maximum(variances, 0.01 * variances.mean() + 1e-12) ** -0.5
    return on_int8_grid(centred @ (directions * scales) * (weights > 0)[:, None])
