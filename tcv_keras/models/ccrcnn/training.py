"""Trains CCRCNN on one split."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tcv_keras.data.pipelines import Feed, Tensors, sequence_feed
from tcv_keras.data.splits import Split
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.lexicon import WordCounts, build_lexicon
from tcv_keras.encoders.states import cached_states
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.ccrcnn.own_lists import list_layers, speller
from tcv_keras.plan import Recipe
from tcv_keras.text.privacy import CountableTexts
from tcv_keras.training import building, classifying
from tcv_keras.training.classifying import Rows
from tcv_keras.training.fitting import Fitting
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.outcome import Outcome
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers

Model = TypeVar("Model", bound=CCRCNN)


def build_ccrcnn(
    kind: type[Model],
    texts: CountableTexts,
    knowledge: KnowledgeBase,
    recipe: Recipe,
    encoder: Encoder | None,
    labels: Sequence[str],
    multi_label: bool,
) -> Model:
    """An untrained model that knows the words of the training `texts`."""
    lexicon = build_lexicon(texts, knowledge, building.vector_source(recipe), recipe.seed)
    words = encoder or building.word_table(lexicon, recipe)
    return kind(
        building.build_conceptualizer(lexicon, recipe),
        words,
        building.concept_table(lexicon, recipe),
        labels,
        multi_label,
        context_units=recipe.context_units,
        filter_widths=recipe.filter_widths,
        filters=recipe.filters,
        dropout=recipe.dropout,
        input_dropout=recipe.input_dropout,
        word_dropout=recipe.word_dropout,
        projection=min(recipe.projection, words.width),
        join_context=recipe.join_context,
        mean_pool=recipe.mean_pool,
        max_length=recipe.max_length,
        add_concepts=recipe.add_concepts,
        stand_in_weight=recipe.stand_in_weight,
        max_norm=recipe.max_norm,
        **list_layers(lexicon.knowledge, lexicon.seen, recipe, labels),
    )


def with_words_of(model: Model, texts: CountableTexts) -> Model:
    """A copy whose vocabulary and speller also have the words of further `texts`. Existing ids stay."""
    reader = model.conceptualizer
    seen = WordCounts.of(texts, reader.rule).publishable(set(reader.knowledge().words))
    knowledge = reader.knowledge().with_words(seen)
    ids = {word: index for index, word in enumerate(knowledge.words)}
    added = (0, len(ids) - reader.vocabulary_size)
    known = np.pad(reader.array("known"), added)
    known[[ids[word] for word in seen if any(map(str.isalnum, word))]] = 1
    settings = reader.top_concepts, reader.unambiguous_percent, reader.use_prior, reader.all_vote
    words = model.word_vectors
    return model.replace(
        conceptualizer=Conceptualizer(
            knowledge, *settings, np.pad(reader.array("word_ranks"), added), known, longest=reader.longest
        ),
        word_vectors=model.encoder or VectorTable(np.pad(words.array("rows"), added), words.array("vectors")),
        speller=model.speller and speller(knowledge, [ids[word] for word in seen]),
    )


def train_ccrcnn(
    split: Split,
    knowledge: KnowledgeBase,
    recipe: Recipe,
    progress: TrainingProgress,
    encoder: Encoder | None,
    lessons: TeacherAnswers | None,
) -> Outcome:
    labels, multi_label = classifying.label_set(split)
    rows = classifying.rows_of(split.train, labels, recipe.class_weights, lessons)
    network = build_ccrcnn(CCRCNN, rows.counted, knowledge, recipe, encoder, labels, multi_label)

    def feed(own: Rows, chosen: np.ndarray | None = None) -> Feed:
        places = range(len(own)) if chosen is None else chosen.tolist()
        return sequence_feed([own.texts[at] for at in places], features, own.targets[places], own.weights[places])

    def features(texts: tf.Tensor) -> Tensors:
        return network.features(network.conceptualizer.read(texts))

    def for_serving() -> CCRCNN:
        return network.replace(word_vectors=building.for_serving(encoder)) if encoder else network.folded()

    def with_linear(model: CCRCNN, own: Rows) -> CCRCNN:
        if not recipe.ngrams:
            return model
        return model.replace(**LinearTrainer(model.conceptualizer, multi_label, recipe.typos).fit(own))

    dev = feed(classifying.rows_of(split.dev, labels))
    supply = cached_states(encoder, [*rows.texts, *split.dev.texts])
    fitting = Fitting(network, classifying.class_objective(network, supply), dev.signature, recipe, split.learns_test)
    history = fitting.fit(feed(rows), dev, progress)
    model = with_linear(for_serving(), rows)
    answers = classifying.calibrate(model, split.dev, *classifying.dev_scores(model, split.dev, supply))

    def learn_rest() -> CCRCNN:
        everything = rows + classifying.rows_of(split.rest(), labels, recipe.class_weights)
        cached_states(encoder, everything.texts)
        fitting.catch_up(functools.partial(feed, everything), len(rows), len(everything))
        shipped = with_linear(with_words_of(for_serving(), everything.counted), everything)
        shipped.calibration.set_weights(model.calibration.get_weights())
        return shipped

    return Outcome(model, history, learn_rest, answers)
