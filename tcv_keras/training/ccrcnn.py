"""Trains CCRCNN on one split."""

import tensorflow as tf

from tcv_keras.data.pipelines import Tensors, sequence_feed
from tcv_keras.data.splits import Split
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.training import building, classifying
from tcv_keras.training.fitting import Epoch, Journal, fit
from tcv_keras.training.ngrams import fit_ngrams
from tcv_keras.training.recipes import Recipe
from tcv_keras.vectors.lexicon import build_lexicon


def train_ccrcnn(
    split: Split, knowledge: KnowledgeBase, recipe: Recipe, journal: Journal
) -> tuple[CCRCNN, list[Epoch]]:
    labels, multi_label = classifying.label_set(split)
    lexicon = build_lexicon(split.train.texts, knowledge, recipe.vectors, recipe.seed)
    model = CCRCNN(
        building.build_conceptualizer(lexicon, recipe),
        building.word_table(lexicon, recipe),
        building.concept_table(lexicon, recipe),
        labels,
        multi_label,
        context_units=recipe.context_units,
        filter_widths=recipe.filter_widths,
        filters=recipe.filters,
        dropout=recipe.dropout,
        input_dropout=recipe.input_dropout,
        word_dropout=recipe.word_dropout,
        projection=min(recipe.projection, lexicon.vectors.shape[1]),
        join_context=recipe.join_context,
        mean_pool=recipe.mean_pool,
        max_length=recipe.max_length,
    )
    targets = classifying.targets_and_weights(split.train, labels, recipe.class_weights)

    def features(texts: tf.Tensor) -> Tensors:
        return model.features(model.conceptualizer.read(texts))

    train = sequence_feed(split.train.texts, features, *targets)
    dev = sequence_feed(split.dev.texts, features, *classifying.targets_and_weights(split.dev, labels))
    history = fit(model, classifying.class_objective(model), train, dev, recipe, journal)
    model = model.folded()
    if recipe.ngrams:
        model = model.replace(ngrams=fit_ngrams(model, split.train.texts, *targets))
    classifying.calibrate(model, split.dev)
    return model, history
