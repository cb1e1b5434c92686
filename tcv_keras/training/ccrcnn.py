"""Trains CCRCNN on one split."""

from collections.abc import Sequence
from typing import TypeVar

import tensorflow as tf

from tcv_keras.data.pipelines import Tensors, sequence_feed
from tcv_keras.data.splits import Split
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.encoder import Encoder
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.recipes import Recipe
from tcv_keras.training import building, classifying
from tcv_keras.training.fitting import fit
from tcv_keras.training.ngrams import LinearTrainer
from tcv_keras.training.own_lists import list_layers
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.vectors.lexicon import build_lexicon
from tcv_keras.vectors.states import cached_states

Model = TypeVar("Model", bound=CCRCNN)


def build_ccrcnn(
    kind: type[Model],
    texts: Sequence[str],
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
        **list_layers(knowledge, lexicon.knowledge, lexicon.seen, recipe, labels),
    )


def train_ccrcnn(
    split: Split,
    knowledge: KnowledgeBase,
    recipe: Recipe,
    journal: TrainingProgress,
    encoder: Encoder | None,
    lessons: TeacherAnswers | None,
) -> tuple[CCRCNN, list[Epoch]]:
    labels, multi_label = classifying.label_set(split)
    rows, targets, weights = classifying.training_rows(split.train, labels, recipe.class_weights, lessons)
    model = build_ccrcnn(CCRCNN, rows.texts, knowledge, recipe, encoder, labels, multi_label)

    def features(texts: tf.Tensor) -> Tensors:
        return model.features(model.conceptualizer.read(texts))

    train = sequence_feed(rows.texts, features, targets, weights)
    dev = sequence_feed(split.dev.texts, features, *classifying.targets_and_weights(split.dev, labels))
    with cached_states(encoder, [*rows.texts, *split.dev.texts]) as supply:
        history = fit(model, classifying.class_objective(model, supply), train, dev, recipe, journal)
        model = model.replace(word_vectors=building.for_serving(encoder)) if encoder else model.folded()
        if recipe.ngrams:
            linear = LinearTrainer(model.conceptualizer, multi_label, recipe.typos)
            model = model.replace(**linear.fit(rows.texts, targets, weights))
        classifying.calibrate(model, split.dev, supply)
    return model, history
