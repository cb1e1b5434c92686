"""Trains CCRCNN, on an encoder's states or on word vectors."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tcv_keras.data.splits import Split
from tcv_keras.encoders.lexicon import build_lexicon
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.models.base import Tensors
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.own_lists import speller
from tcv_keras.models.vocabulary import without_rare_words
from tcv_keras.plan.ccrcnn import CCRCNNSettings
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.settings import Encoding, is_english
from tcv_keras.scoring.task import Classes, classes_of
from tcv_keras.text.privacy import UniqueTexts
from tcv_keras.training import building
from tcv_keras.training.ancestors import AncestorTrainer, folded_rows
from tcv_keras.training.batches import Feed, token_rows
from tcv_keras.training.building import with_words_of
from tcv_keras.training.classifying import Labelled, calibrate, dev_scores, judge_classes
from tcv_keras.training.distilling import TeacherAnswers
from tcv_keras.training.encoded_rows import RowEncoder
from tcv_keras.training.fitting import Fitting, Objective
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.progress import Outcome, TrainingProgress

# The first makes the feed of some rows, and the second gives the logits of one of its batches.
_Inputs = tuple[Callable[[Labelled], Feed], Callable[[Tensors, bool], tf.Tensor]]


def train(
    plan: Plan[CCRCNNSettings],
    split: Split,
    knowledge: KnowledgeBase,
    progress: TrainingProgress,
    taught: TeacherAnswers | None = None,
) -> Outcome:
    """Builds the network, fits it, adds the linear model, and calibrates the two."""
    settings, task = plan.settings, classes_of(split)
    rows = Labelled.of(split.train, task, settings.class_weights, taught)
    network = _build(plan, rows.counted, knowledge, task)
    # A few texts cannot teach a network over an encoder what a listed name means, so a list always has its ancestors.
    needs_ancestors = settings.ngrams or (network.encoder and len(knowledge.own_entities))
    ancestors = AncestorTrainer(network) if needs_ancestors and network.concept_vectors else None
    if ancestors:
        ancestors.cross_validate(rows, _mean_vectors(network, [rows.texts[row] for row in folded_rows(len(rows))]))
    feed, logits = _on_states(network, settings) if network.encoder else _on_word_vectors(network)
    objective = Objective(logits, functools.partial(judge_classes, task))
    fitting = Fitting(network, objective, feed(rows), settings, settings.time_budget, split.learns_test)
    history = fitting.fit(feed(Labelled.of(split.dev, task)), progress)
    model = _finished(network.fold_projection(), rows, settings, ancestors)
    answers = calibrate(model, split.dev, *dev_scores(model, split.dev))

    def learn_rest() -> CCRCNN:
        rest = Labelled.of(split.rest(), task, settings.class_weights)
        fitting.catch_up(feed(rest))
        everything = rows + rest
        shipped = _finished(
            with_words_of(network.fold_projection(), everything.counted), everything, settings, ancestors
        )
        shipped.calibration.set_weights(model.calibration.get_weights())
        return shipped

    return Outcome(model, history, learn_rest, answers)


def _on_word_vectors(network: CCRCNN) -> _Inputs:
    features = BatchRunner(network.conceptualizer, network.features)
    return lambda own: Feed(token_rows(features, own.texts), own.targets, own.weights, by_length=True), network.logits


def _on_states(network: CCRCNN, settings: CCRCNNSettings) -> _Inputs:
    encoder = RowEncoder(network.conceptualizer, network.reading, network.word_vectors, settings.epochs > 1)
    return (
        lambda own: Feed(encoder.rows(own.texts), own.targets, own.weights, encoder.stack, by_length=True),
        lambda features, training: network.logits(features | {"states": encoder.states(features)}, training),
    )


def _build(plan: Plan[CCRCNNSettings], texts: UniqueTexts, knowledge: KnowledgeBase, task: Classes) -> CCRCNN:
    settings = plan.settings
    lexicon = build_lexicon(texts, knowledge, building.vector_source(settings), settings.seed, settings.common_words)
    words = (
        building.encoder(settings, knowledge.rule)
        if isinstance(settings, Encoding)
        else building.word_table(lexicon, settings.tune_vectors)
    )
    same_names = (
        *("context_units", "filter_widths", "filters", "join_context", "mean_pool", "max_length", "max_norm"),
        *("dropout", "input_dropout", "word_dropout", "add_concepts", "stand_in_weight"),
    )
    network = CCRCNN(
        building.conceptualizer(lexicon, plan.knowledge),
        words,
        building.concept_table(lexicon, settings),
        task.labels,
        task.multi_label,
        projection=min(settings.projection, words.width),
        speller=speller(lexicon.knowledge, lexicon.seen, is_english(settings.language)) if settings.typos else None,
        **{name: getattr(settings, name) for name in same_names},
    )
    return without_rare_words(network) if settings.common_words else network


def _mean_vectors(model: CCRCNN, texts: list[str]) -> np.ndarray:
    def summed(words: Words) -> tf.Tensor:
        if model.encoder:
            return model.reading(words).states(model.encoder)[:, 0]
        return tf.math.unsorted_segment_sum(model.word_vectors(words.ids), words.text, words.text_count)

    return BatchRunner(model.conceptualizer, summed, has_encoder=model.encoder is not None)(texts)


def _finished(model: CCRCNN, rows: Labelled, settings: CCRCNNSettings, ancestors: AncestorTrainer | None) -> CCRCNN:
    parts = {"pooling": ParagraphPooling.of_quotes()} | (ancestors.fit(rows) if ancestors else {})
    if settings.ngrams:
        parts |= LinearTrainer(model.conceptualizer, model.multi_label, settings.typos).fit(rows)
    return model.replace(**parts)
