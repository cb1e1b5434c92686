"""The two steps of section 4.2 of the TCV paper, over a corpus on disk: concept vectors, then text vectors."""

import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.data.corpus import Corpus, read_shard
from tcv_keras.errors import InputError
from tcv_keras.files.read_ahead import read_ahead
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.layers.units import Units, is_phrase
from tcv_keras.recipes import Recipe
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.vector_trainer import VectorTrainer

_LOG = logging.getLogger(__name__)
_SKIP_GRAM_BUDGET, _TEXT_BUDGET = 20e6, 100e6  # Units to train on when the epochs are left open.


class Passes:
    """Trains `layer`, a shard at a time, and resumes at the shard where it was interrupted."""

    def __init__(
        self, corpus: Corpus, units: Units, counts: np.ndarray, recipe: Recipe, journal: TrainingProgress
    ) -> None:
        self.layer = SkipGram(units.count, recipe.dimensions, recipe.window, recipe.loss, recipe.cbow)
        self._trainer = VectorTrainer(self.layer, counts, recipe.vector_rate, recipe.subsample, recipe.workers)
        self._shards, self._counts, self._recipe, self._journal = corpus.shards, counts, recipe, journal
        self._in_windows = ~is_phrase(units.array("keys"))
        self._bag = tf.function(
            lambda ids, senses: units.bag(Words.of(ids), senses, distinct=False),
            input_signature=[tf.TensorSpec([None], tf.int32)] * 2,
            autograph=False,
        )
        self._stage = self._stages_saved = 0
        if saved := journal.load("vectors"):
            self.layer.set_weights(saved[0])
            (self._stages_saved,) = saved[1]
            _LOG.info("Resuming the vectors after %d shards.", self._stages_saved)

    def train_concepts(self) -> None:
        """Equation 4, over words and concepts. Phrases would only repeat their neighbours."""
        size = self._counts[self._in_windows].sum()
        epochs = self._recipe.skip_gram_epochs or int(np.clip(round(_SKIP_GRAM_BUDGET / size), 1, 10))
        shards = self._shards * epochs
        self._trainer.use_units(self._in_windows)
        with _bar("Training concept vectors", len(shards)) as bar:
            for index, ids, texts in self._remaining(shards, bar):
                kept = self._in_windows[ids]
                self._trainer.window_pass(ids[kept], texts[kept], (index / len(shards), (index + 1) / len(shards)))
                bar.update()

    def train_texts(self, on_shard: Callable[[np.ndarray], object] = len) -> None:
        """Equation 8. Text vectors only serve to shape the output vectors, so a shard's are dropped after it.

        Before that, `on_shard` is given them, up to the last text that has a unit.
        """
        epochs = self._recipe.text_epochs or int(np.clip(round(_TEXT_BUDGET / self._counts.sum()), 2, 20))
        self._trainer.use_units(self._counts > 0)
        with _bar("Training text vectors", len(self._shards) * epochs) as bar:
            for index, ids, texts in self._remaining(self._shards, bar):
                self._trainer.start_texts(texts[-1] + 1)
                for epoch in range(epochs):
                    own = np.array([epoch, epoch + 1]) / epochs
                    self._trainer.text_pass(ids, texts, tuple(own), tuple((index + own) / len(self._shards)))
                    bar.update()
                on_shard(self._trainer.text_vectors.numpy())

    def _remaining(self, shards: tuple[Path, ...], bar: tqdm) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yields the index, unit ids and text numbers of each shard not yet done, and saves after each."""
        done = min(max(self._stages_saved - self._stage, 0), len(shards))
        self._stage += done
        bar.update(done * bar.total // len(shards))
        read = functools.lru_cache(2)(self._read)  # Two are held anyway, and a small corpus has no more.
        for index, (ids, texts) in enumerate(read_ahead(read, shards[done:]), done):
            self._stage += 1
            self._trainer.rng = np.random.default_rng([self._recipe.seed, self._stage])
            yield index, ids, texts
            if not np.isfinite(self.layer.outputs.numpy()).all():
                raise InputError("Training the vectors diverged. Lower --vector_rate.")
            if self._journal.folder:
                self._journal.save("vectors", self.layer.get_weights(), [self._stage])

    def _read(self, shard: Path) -> tuple[np.ndarray, np.ndarray]:
        ids, texts, first = [], [], 0
        for chunk in read_shard(shard):
            text, unit = self._bag(*chunk)
            ids.append(unit.numpy())
            texts.append(text.numpy() + first)
            first += int(np.count_nonzero(chunk[0] == 0))
        return np.concatenate(ids), np.concatenate(texts)


def _bar(title: str, passes: int) -> tqdm:
    return tqdm(total=passes, desc=title, unit="pass", leave=False, disable=None)
