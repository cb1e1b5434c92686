"""Training without the exports and the report, which take most of a small run's time."""

import numpy as np
import tensorflow as tf
from conftest import OFFLINE, read_tickets

from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.jobs.source import Source, announced_plan, options_of, prepare, split_for
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.plan.family import DataFacts
from tcv_keras.plan.options import Options
from tcv_keras.plan.planner import make_plan

TEXTS, LABELS = read_tickets()
ROWS = dataset_from_lists(TEXTS, LABELS).train


def plan_for(examples=ROWS, recipe=None, **settings):
    return make_plan(Options.of(recipe, **settings), DataFacts.of(examples.kind, examples.texts))


def plan_of(source, recipe=None, **settings):
    """The plan that `fit` would make and announce for this source."""
    with options_of(recipe, settings) as options:
        return announced_plan(options, prepare(source, options)[1])


def outcome_of(texts=TEXTS, labels=LABELS, recipe=None, of_recipe=None, **settings):
    """`of_recipe` has other values for settings that only a recipe can set."""
    source = Source(texts, labels)
    dataset = source.read()
    plan = plan_for(dataset.train, recipe, **OFFLINE | settings).changed(**of_recipe or {})
    return train_model(plan, split_for(source, dataset, plan), load_knowledge_base(plan.knowledge.kb))


def train(*arguments, **settings):
    """The Keras model and its history."""
    outcome = outcome_of(*arguments, **settings)
    return outcome.model, outcome.history


def outputs(model, texts):
    """A pair model compares each text with one ticket."""
    texts = tf.constant(texts)
    return model(texts if len(model.text_inputs) == 1 else [texts, tf.fill(texts.shape, TEXTS[2])]).numpy()


def accuracy(model, texts, labels):
    return np.mean(np.array(model.labels)[outputs(model, texts).argmax(1)] == np.array(labels))
