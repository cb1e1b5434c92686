"""The training loop. It is not `Model.fit`, which in Keras 3 fails with several workers."""

import contextlib
import dataclasses
import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.data.pipelines import Feed, Tensors
from tcv_keras.errors import InputError
from tcv_keras.files.atomic import staged
from tcv_keras.training.recipes import Recipe

Epoch = dict[str, float]
_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Objective:
    """`logits` maps features and a training flag to logits; `losses` maps targets and logits to one loss each.

    `judge` maps development targets and logits to metrics, of which the lowest `loss` picks the epoch.
    """

    logits: Callable[[Tensors, bool], tf.Tensor]
    losses: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    judge: Callable[[np.ndarray, np.ndarray], Epoch]


@dataclasses.dataclass(frozen=True)
class Journal:
    """Where a trial keeps its progress, and who hears of each epoch. By default, nowhere and nobody."""

    folder: Path | None = None
    writes: bool = True  # False on workers other than the chief, which only read.
    on_epoch: Callable[[int, int, Epoch], None] = lambda number, epochs, metrics: None

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for working files, which outlives an interruption if the journal can write."""
        if self.folder and self.writes:
            yield self.folder
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder)

    def save(self, name: str, arrays: list[np.ndarray], state: object) -> None:
        if self.folder and self.writes:
            with staged(self.folder / f"{name}.npz") as draft:
                np.savez(draft, *arrays, state=json.dumps(state))

    def load(self, name: str) -> tuple[list[np.ndarray], list] | None:
        if not self.folder or not (self.folder / f"{name}.npz").exists():
            return None
        with np.load(self.folder / f"{name}.npz") as stored:
            return [stored[f"arr_{index}"] for index in range(len(stored) - 1)], json.loads(str(stored["state"]))


def fit(
    model: keras.Model, objective: Objective, train: Feed, dev: Feed, recipe: Recipe, journal: Journal
) -> list[Epoch]:
    """Trains until development loss stops falling, and leaves the best weights in the model.

    `recipe` comes from `resolve`, with the training data. Call it in the scope of the strategy that made
    the model. It resumes from the journal's last epoch.
    """
    strategy = tf.distribute.get_strategy()
    batch_size, epochs = recipe.batch_size, recipe.epochs
    steps = train.steps(batch_size)
    variables = model.trainable_variables
    optimizer = _optimizer(recipe, steps * epochs)
    optimizer.build(variables)
    # Dropout's generators are state too: with them a resumed run ends as an unbroken one would.
    generators = [variable for variable in model.variables if "seed_generator" in variable.path]
    state = [*variables, *optimizer.variables, *generators]

    def replica_step(features: Tensors, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(objective.losses(targets, objective.logits(features, True)) * weights)
            loss = total / batch_size
        optimizer.apply(tape.gradient(loss, variables), variables)
        return total

    def distribute(seed: int) -> tf.distribute.DistributedDataset:
        return strategy.experimental_distribute_dataset(train.batches(batch_size, seed))

    step = tf.function(
        lambda batch: strategy.reduce("SUM", strategy.run(replica_step, batch), None),
        input_signature=[distribute(0).element_spec],
        autograph=False,
    )
    dev_batches = dev.batches(256).cache()
    predict = tf.function(
        lambda features: objective.logits(features, False),
        input_signature=dev_batches.element_spec[:1],
        autograph=False,
    )

    history: list[Epoch] = []
    best = [variable.numpy() for variable in variables]
    if saved := journal.load("fit"):
        arrays, history = saved
        best = arrays[len(state) :]
        _assign(state, arrays[: len(state)])
        _LOG.info("Resuming after epoch %d.", len(history))

    with tqdm(
        total=steps * epochs,
        initial=steps * len(history),
        desc="Training",
        unit="step",
        leave=False,
        disable=None,
    ) as bar:
        while len(history) < epochs and len(history) - _best_epoch(history, dev) < recipe.patience:
            total = 0.0
            for batch in distribute(recipe.seed * 1000 + len(history)):
                total += float(step(batch))
                bar.update()
            if not math.isfinite(total):
                raise InputError("Training diverged. Lower --learning_rate.")
            targets, logits = zip(*((targets, predict(features)) for features, targets, _ in dev_batches), strict=True)
            judged = objective.judge(np.concatenate(targets), np.concatenate(logits))
            history.append(
                {"train_loss": total / len(train.lengths)} | {f"dev_{name}": value for name, value in judged.items()}
            )
            if _best_epoch(history, dev) == len(history):
                best = [variable.numpy() for variable in variables]
            journal.save("fit", [*(variable.numpy() for variable in state), *best], history)
            journal.on_epoch(len(history), epochs, history[-1])
    _assign(variables, best)
    return history


def _best_epoch(history: list[Epoch], dev: Feed) -> int:
    """The last epoch whose loss is within about half a standard error of the lowest, counting from 1.

    On a few dozen development texts, the lowest itself is mostly luck.
    """
    losses = np.array([epoch["dev_loss"] for epoch in history])
    good_enough = losses.min(initial=np.inf) * (1 + len(dev.lengths) ** -0.5)
    return int(np.flatnonzero(losses <= good_enough).max(initial=-1)) + 1


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _optimizer(recipe: Recipe, steps: int) -> keras.optimizers.Optimizer:
    rate = recipe.learning_rate
    if recipe.cosine_decay:
        warm_up = steps // 20
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 10, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
        )
    # Kim's CNN, which the paper builds on, runs Adadelta with this epsilon. Keras's is too small to get going.
    extra = {"epsilon": 1e-6} if recipe.optimizer == "adadelta" else {}
    return keras.optimizers.get({"class_name": recipe.optimizer, "config": {"learning_rate": rate, **extra}})
