"""The two steps of section 4.2 of the TCV paper, over a corpus on disk: concept vectors, then text vectors."""

import concurrent.futures
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.errors import InputError, option
from tcv_keras.files.streaming import read_ahead
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.layers.units import Units, is_phrase
from tcv_keras.plan.tcv import TextVectorSettings
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.tcv.corpus import Corpus, read_shard

_RUN = 32
_WINDOW_RUN = 16  # Windows use runs of half the length, which halves the work and loses a twentieth of the pairs.
_RUNS_A_STEP = 24  # From 1,024 rows up, TensorFlow scatters in parallel, and no longer in a fixed order.
_NOISE_A_RUN = 8
_NOISE_TABLE = 2**21
_FIRST_RATE = 0.025  # The learning rate starts as in word2vec.
_LAST_RATE = 0.004  # The learning rate falls to this share of its first value.

Progress = tuple[float, float]  # These are the shares of training that are done before and after a pass.

_LOG = logging.getLogger(__name__)
_SKIP_GRAM_BUDGET, _TEXT_BUDGET = 20e6, 100e6  # Unless epochs are given, training reads about this many units.


class VectorTrainer:
    """Runs passes over unit ids [tokens] and their text numbers [tokens], held in memory a shard at a time."""

    def __init__(self, layer: SkipGram, counts: np.ndarray, rate: float, subsample: float, workers: int) -> None:
        self.layer, self._rate, self._workers = layer, rate, workers
        self.rng = np.random.default_rng(0)
        ratio = subsample * counts.sum() / np.maximum(counts, 1)
        self._keep = (np.minimum(np.sqrt(ratio) + ratio, 1) if subsample else np.ones(len(counts))).astype(np.float32)
        self._counts = counts
        # With few units, the runs of a step would all push the same rows at once, and overshoot.
        self._runs_a_step = int(np.clip(np.count_nonzero(counts) // 200, 1, _RUNS_A_STEP))
        self.text_vectors = tf.Variable(tf.zeros([1, layer.width]), shape=[None, layer.width])
        self._window_loop = _loop(lambda runs, texts, noise, rates: layer.window_step(runs, texts, noise, rates[0]))
        self._text_loop = _loop(
            lambda runs, texts, noise, rates: layer.text_step(self.text_vectors, runs, texts, noise, rates[0], rates[1])
        )

    def use_units(self, marks: np.ndarray) -> None:
        """Draws noise from the marked units only, by word2vec's count to the power of 3/4."""
        weights = (self._counts * marks) ** 0.75
        self.layer.noise_probabilities.assign(weights / weights.sum())
        shares = np.diff(np.rint(np.cumsum(weights) / weights.sum() * _NOISE_TABLE), prepend=0).astype(int)
        self._noise = np.repeat(np.arange(len(weights), dtype=np.int32), shares)

    def window_pass(self, units: np.ndarray, texts: np.ndarray, progress: Progress) -> None:
        units, texts = self._thinned(units, texts)
        # A random offset moves the cuts between runs, so that no pair is lost in every pass.
        offset = self.rng.integers(_RUN)
        padding = (offset, -(len(units) + offset) % (_RUN * self._runs_a_step))
        runs, texts = (np.pad(values, padding).reshape(-1, _WINDOW_RUN) for values in (units, texts))
        runs_a_step = self._runs_a_step * _RUN // _WINDOW_RUN
        self._run(self._window_loop, runs, texts, runs_a_step, (self._runs_a_step, _NOISE_A_RUN), [progress])

    def start_texts(self, count: int) -> None:
        self.text_vectors.assign(
            self.rng.uniform(-1, 1, (count, self.layer.width)).astype(np.float32) / self.layer.width
        )

    def text_pass(self, units: np.ndarray, texts: np.ndarray, text_progress: Progress, progress: Progress) -> None:
        """`text_progress` is that of these texts' vectors, and `progress` that of the output vectors."""
        length = 8 if len(units) < 64 * (texts[-1] + 1) else _RUN
        units, texts = self._thinned(units, texts)
        sizes = np.bincount(texts, minlength=1)
        run_counts = -(-sizes // length)
        total = run_counts.sum() + -run_counts.sum() % self._runs_a_step
        runs = np.zeros(total * length, np.int32)
        shift = (np.cumsum(run_counts) - run_counts) * length - (np.cumsum(sizes) - sizes)
        runs[np.arange(len(units)) + shift[texts]] = units
        owners = np.zeros((total, 1), np.int32)
        owners[: run_counts.sum(), 0] = np.repeat(np.arange(len(sizes)), run_counts)
        noise_shape = (1, max(64, self._runs_a_step * length // 2))
        runs = runs.reshape(-1, length)
        self._run(self._text_loop, runs, owners, self._runs_a_step, noise_shape, [text_progress, progress])

    def _thinned(self, units: np.ndarray, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = self.rng.random(len(units), np.float32) < self._keep[units]
        return units[kept], texts[kept]

    def _run(
        self,
        loop: Callable[..., None],
        runs: np.ndarray,
        texts: np.ndarray,
        runs_a_step: int,
        noise_shape: tuple[int, int],
        progress: list[Progress],
    ) -> None:
        order = self.rng.permutation(len(runs)).reshape(-1, runs_a_step)
        noise = self._noise[self.rng.integers(len(self._noise), size=(len(order), *noise_shape))]
        done = np.stack([np.linspace(*span, len(order)) for span in progress], 1)
        rates = (self._rate * np.maximum(1 - done, _LAST_RATE)).astype(np.float32)
        columns = runs[order], texts[order], noise, rates
        # Like word2vec's, the threads update the same tables without locks.
        with concurrent.futures.ThreadPoolExecutor(self._workers) as pool:
            shares = [[column[worker :: self._workers] for column in columns] for worker in range(self._workers)]
            list(pool.map(lambda share: loop(*share), shares))


def _loop(step: Callable[..., None]) -> Callable[..., None]:
    """Runs `step` on each row of its arguments, inside one graph for each shape of row."""

    @tf.function(autograph=False)
    def traced(*columns: tf.Tensor) -> None:
        def advance(at: tf.Tensor) -> list[tf.Tensor]:
            step(*(column[at] for column in columns))
            return [at + 1]

        tf.while_loop(lambda at: at < tf.shape(columns[0])[0], advance, [0], parallel_iterations=1)

    def run(*columns: np.ndarray) -> None:
        specs = [tf.TensorSpec([None, *column.shape[1:]], column.dtype) for column in columns]
        traced.get_concrete_function(*specs)(*map(tf.constant, columns))

    return run


class Passes:
    """Trains `layer`, a shard at a time, and resumes at the shard where it was interrupted."""

    def __init__(
        self, corpus: Corpus, units: Units, counts: np.ndarray, settings: TextVectorSettings, progress: TrainingProgress
    ) -> None:
        self.layer = SkipGram(units.count, settings.dimensions, settings.window, settings.loss, settings.cbow)
        self._trainer = VectorTrainer(self.layer, counts, _FIRST_RATE, settings.subsample, settings.workers)
        self._shards, self._counts, self._settings, self._progress = corpus.shards, counts, settings, progress
        self._in_windows = ~is_phrase(units.array("keys"))
        self._bag = tf.function(
            lambda ids, senses: units.bag(Words.of(ids), senses, distinct=False),
            input_signature=[tf.TensorSpec([None], tf.int32)] * 2,
            autograph=False,
        )
        self._stage = self._stages_saved = 0
        if saved := progress.load("vectors"):
            self.layer.set_weights(saved[0])
            (self._stages_saved,) = saved[1]
            _LOG.info("Resuming the vectors after %d shards.", self._stages_saved)

    def train_concepts(self) -> None:
        """Trains on equation 4, over words and concepts. Phrases would only repeat their neighbours."""
        size = self._counts[self._in_windows].sum()
        epochs = self._settings.skip_gram_epochs or int(np.clip(round(_SKIP_GRAM_BUDGET / size), 1, 10))
        shards = self._shards * epochs
        self._trainer.use_units(self._in_windows)
        with _bar("Training concept vectors", len(shards)) as bar:
            for index, ids, texts in self._remaining(shards, bar):
                kept = self._in_windows[ids]
                self._trainer.window_pass(ids[kept], texts[kept], (index / len(shards), (index + 1) / len(shards)))
                bar.update()

    def train_texts(self, on_shard: Callable[[np.ndarray], object] = len) -> None:
        """Trains on equation 8. Text vectors only shape the output vectors, so a shard's are dropped after it.

        Before that, `on_shard` is given them, up to the last text that has a unit.
        """
        epochs = self._settings.text_epochs or int(np.clip(round(_TEXT_BUDGET / self._counts.sum()), 2, 20))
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
        read = functools.lru_cache(2)(self._read)  # A corpus of one or two shards is then read only once.
        for index, (ids, texts) in enumerate(read_ahead(read, shards[done:]), done):
            self._stage += 1
            self._trainer.rng = np.random.default_rng([self._settings.seed, self._stage])
            yield index, ids, texts
            if not np.isfinite(self.layer.outputs.numpy()).all():
                raise InputError(f"Training the vectors diverged. Lower {option('vector_rate')}.")
            if self._progress.folder:
                self._progress.save("vectors", self.layer.get_weights(), [self._stage])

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
