"""Text Concept Vector by its paper's own protocol, which has seen the test texts.

The development and test texts, without their labels, train with the others, and the head learns from the vectors that
training gave the text ids. No model of this kind can answer for a new text. `--settings` takes further settings as
JSON, such as '{"kb": "none"}'.
"""

import json
import statistics
from collections.abc import Sequence
from typing import Any

import common
import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.splits import Split
from tcv_keras.data.tasks import load_task
from tcv_keras.encoders.lexicon import build_lexicon
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.trial import score_outcome
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, unit_length
from tcv_keras.models.base import TextModel
from tcv_keras.plan.planner import Plan
from tcv_keras.text.privacy import masked_unique_texts
from tcv_keras.text.tokens import as_strings
from tcv_keras.training import building
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.tcv import training
from tcv_keras.training.tcv.corpus import shard_rows
from tcv_keras.training.tcv.text_vectors import learn_units


class SeenTexts(TextModel):
    """Looks a text's vector up."""

    def __init__(self, conceptualizer: Conceptualizer, texts: Sequence[str], vectors: np.ndarray) -> None:
        super().__init__()
        self.conceptualizer, self.width, self._vectors = conceptualizer, vectors.shape[1], tf.constant(vectors)
        entries = tf.lookup.KeyValueTensorInitializer(as_strings(texts), tf.range(len(texts)))
        self._rows = tf.lookup.StaticHashTable(entries, -1)

    def vector(self, words: Words) -> tf.Tensor:
        return unit_length(tf.gather(self._vectors, self._rows.lookup(words.raw)))


def trial(split: Split, knowledge: KnowledgeBase, plan: Plan[Any]) -> dict[str, float]:
    settings = plan.settings
    keras.utils.set_random_seed(settings.seed)
    texts = list(dict.fromkeys(text for part in (split.train, split.dev, split.test) for text in part.all_texts))
    conceptualizer = building.conceptualizer(build_lexicon(masked_unique_texts(texts), knowledge, None), plan.knowledge)
    trained: list[np.ndarray] = []
    learn_units(texts, conceptualizer, settings, TrainingProgress(), trained.append)
    vectors = np.zeros((len(texts), settings.dimensions), np.float32)
    for rows, own in zip(shard_rows(texts), trained, strict=True):
        vectors[rows[: len(own)]] = own - own.mean(axis=0)
    train_head = training.train_relatedness if split.train.kind == "pairs" else training.train_classifier
    outcome = train_head(SeenTexts(conceptualizer, texts, vectors), settings, split, TrainingProgress())
    dev, test = score_outcome(outcome, split, Predictor(outcome.model))
    return {"dev": dev.metrics()[split.train.main_metric], "test": test.metrics()[split.train.main_metric]}


def main() -> None:
    options = common.arguments(__doc__, task="sick", seeds=3, settings="{}")
    dataset, scores = load_task(options.task, options.data_dir), []
    for seed in range(options.seeds):
        plan = common.plan_for(dataset, "paper", model="tcv", **json.loads(options.settings) | {"seed": seed})
        figures = trial(
            split_for(Source(), dataset, plan), load_knowledge_base(plan.knowledge.kb, options.data_dir), plan
        )
        common.report(options.task, seed=seed, **figures)
        scores.append(figures["test"])
    spread = statistics.stdev(scores) if len(scores) > 1 else None
    common.report(options.task, has_seen_the_test_texts=True, mean=statistics.mean(scores), spread=spread)


if __name__ == "__main__":
    main()
