"""Trains CCRCNN on word vectors. The default classifier is built by the same function."""

import functools
from typing import Any, TypeVar

import numpy as np

from tcv_keras.data.splits import Split
from tcv_keras.encoders.lexicon import Lexicon, WordCounts, build_lexicon
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.ccrcnn.own_lists import list_layers, speller
from tcv_keras.models.task import Classes, classes_of
from tcv_keras.plan.ccrcnn import CCRCNNSettings, NetworkSettings
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.settings import Encoding
from tcv_keras.text.privacy import CountableTexts
from tcv_keras.training import building
from tcv_keras.training.batches import Feed, token_rows
from tcv_keras.training.classifying import Labelled, calibrate, dev_scores, judge_classes
from tcv_keras.training.distilling import TeacherAnswers
from tcv_keras.training.fitting import Fitting, Objective
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.progress import Outcome, TrainingProgress

Model = TypeVar("Model", bound=CCRCNN)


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
    features = BatchRunner(network.conceptualizer, network.features)

    def feed(own: Labelled) -> Feed:
        return Feed(token_rows(features, own.texts), own.targets, own.weights, by_length=True)

    objective = Objective(network.logits, functools.partial(judge_classes, task))
    fitting = Fitting(network, objective, feed(rows), settings, settings.time_budget, split.learns_test)
    history = fitting.fit(feed(Labelled.of(split.dev, task)), progress)
    model = _with_linear(network.folded(), rows, settings)
    answers = calibrate(model, split.dev, *dev_scores(model, split.dev))

    def learn_rest() -> CCRCNN:
        rest = Labelled.of(split.rest(), task, settings.class_weights)
        fitting.catch_up(feed(rest))
        everything = rows + rest
        shipped = _with_linear(with_words_of(network.folded(), everything.counted), everything, settings)
        shipped.calibration.set_weights(model.calibration.get_weights())
        return shipped

    return Outcome(model, history, learn_rest, answers)


def _build(plan: Plan[CCRCNNSettings], texts: CountableTexts, knowledge: KnowledgeBase, task: Classes) -> CCRCNN:
    settings = plan.settings
    lexicon = build_lexicon(texts, knowledge, settings.vectors, settings.seed)
    words = building.word_table(lexicon, settings.tune_vectors)
    return CCRCNN(
        word_vectors=words,
        add_concepts=settings.add_concepts,
        stand_in_weight=settings.stand_in_weight,
        **network_arguments(plan, lexicon, task, words.width),
    )


def network_arguments(plan: Plan[NetworkSettings], lexicon: Lexicon, task: Classes, word_width: int) -> dict[str, Any]:
    """CCRCNN's arguments, apart from what represents the words."""
    settings = plan.settings
    same_names = ("context_units", "filter_widths", "filters", "join_context", "mean_pool", "max_length", "max_norm")
    lists = {"mends": settings.typos, "glosses": isinstance(settings, Encoding), "votes": settings.ngrams}
    return {
        "conceptualizer": building.conceptualizer(lexicon, plan.knowledge),
        "concept_vectors": building.concept_table(lexicon, settings),
        "labels": task.labels,
        "multi_label": task.multi_label,
        "projection": min(settings.projection, word_width),
        **{name: getattr(settings, name) for name in (*same_names, "dropout", "input_dropout", "word_dropout")},
        **list_layers(lexicon.knowledge, lexicon.seen, task.labels, **lists),
    }


def _with_linear(model: CCRCNN, rows: Labelled, settings: CCRCNNSettings) -> CCRCNN:
    if not settings.ngrams:
        return model
    return model.replace(**LinearTrainer(model.conceptualizer, model.multi_label, settings.typos).fit(rows))


def with_words_of(model: Model, texts: CountableTexts) -> Model:
    """A copy whose vocabulary and speller also have the words of further `texts`. Existing ids stay."""
    reader = model.conceptualizer
    former = reader.knowledge()
    seen = WordCounts.of(texts, reader.rule).publishable(set(former.words))
    knowledge = former.with_words(seen)
    ids = {word: index for index, word in enumerate(knowledge.words)}
    added = (0, len(ids) - reader.vocabulary_size)
    known = np.pad(reader.array("known"), added)
    known[[ids[word] for word in seen if any(map(str.isalnum, word))]] = 1
    words = model.word_vectors
    return model.replace(
        conceptualizer=reader.with_knowledge(knowledge, np.pad(reader.array("word_ranks"), added), known),
        word_vectors=model.encoder or VectorTable(np.pad(words.array("rows"), added), words.array("vectors")),
        speller=model.speller and speller(knowledge, [ids[word] for word in seen]),
    )
