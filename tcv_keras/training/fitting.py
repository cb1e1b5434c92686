"""The training loop. It is not `Model.fit`, which in Keras 3 fails with several workers."""

import dataclasses
import hashlib
import itertools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.data.pipelines import Feed, Tensors
from tcv_keras.errors import InputError
from tcv_keras.recipes import Recipe
from tcv_keras.training import devices
from tcv_keras.training.progress import Epoch, TrainingProgress

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Objective:
    """`logits` maps features and a training flag to logits; `losses` maps targets and logits to one loss each.

    `judge` maps development targets and logits to metrics, of which the lowest `loss` picks the epoch.
    `pretrained` variables learn at the recipe's `encoder_rate`.
    """

    logits: Callable[[Tensors, bool], tf.Tensor]
    losses: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    judge: Callable[[np.ndarray, np.ndarray], Epoch]
    pretrained: Sequence[keras.Variable] = ()


def fit(
    model: keras.Model, objective: Objective, train: Feed, dev: Feed, recipe: Recipe, journal: TrainingProgress
) -> list[Epoch]:
    """Trains until development loss stops falling, and leaves the best weights in the model.

    `recipe` comes from `resolve`, with the training data. It resumes from the journal's last epoch.
    """
    strategy = devices.join().strategy
    batch_size, epochs = recipe.batch_size, recipe.epochs
    steps = train.steps(batch_size)
    variables = model.trainable_variables
    pretrained = set(map(id, objective.pretrained))
    groups = [
        (_optimizer(recipe, rate, steps * epochs, group), group)
        for rate, slow in ((recipe.learning_rate, False), (recipe.encoder_rate, True))
        if (group := [variable for variable in variables if (id(variable) in pretrained) == slow])
    ]
    # Dropout's generators are state too: with them a resumed run ends as an unbroken one would.
    generators = [variable for variable in model.variables if "seed_generator" in variable.path]
    state = [*variables, *(slot for optimizer, _ in groups for slot in optimizer.variables), *generators]

    dev_data = dev.batches(256)
    dev_batches, signature = list(dev_data), dev_data.element_spec

    def replica_step(*batch: Any) -> tuple[tf.Tensor, list]:
        features, targets, weights = _own_rows(*batch) if strategy.num_replicas_in_sync > 1 else batch
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(objective.losses(targets, objective.logits(features, True)) * weights)
            loss = total / batch_size
        return total, tape.gradient(loss, [group for _, group in groups])

    @tf.function(input_signature=signature, autograph=False)
    def step(*batch: Any) -> tf.Tensor:
        total, gradients = strategy.run(replica_step, batch)
        if strategy.num_replicas_in_sync > 1:
            total, gradients = tf.nest.map_structure(
                lambda part: strategy.reduce("SUM", part, None), (total, gradients)
            )
        for (optimizer, group), own in zip(groups, gradients, strict=True):
            optimizer.apply(own, group)
        return total

    predict = tf.function(lambda features: objective.logits(features, False), signature[:1], autograph=False)

    history: list[Epoch] = []
    best = [variable.numpy() for variable in variables]
    if saved := journal.load("fit"):
        arrays, history = saved
        best = arrays[len(state) :]
        _assign(state, arrays[: len(state)])
        _LOG.info("Resuming after epoch %d.", len(history))

    batches = iter(train.epochs(batch_size, recipe.seed, first=len(history)))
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
            for batch in itertools.islice(batches, steps):
                total += float(step(*batch))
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
    if devices.join().workers > 1:
        _LOG.info("Checksum of the weights: %s", hashlib.sha256(b"".join(map(np.ndarray.tobytes, best))).hexdigest())
    return history


def _own_rows(features: Tensors, targets: tf.Tensor, weights: tf.Tensor) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """This replica's share of a batch. Where the rows run out it repeats one, with no weight, so is never empty."""
    context, count = tf.distribute.get_replica_context(), tf.size(weights)
    replicas = context.num_replicas_in_sync
    rows = tf.range(0, count, replicas) + context.replica_id_in_sync_group
    features, targets, weights = tf.nest.map_structure(
        lambda values: tf.gather(values, rows % count), (features, targets, weights)
    )
    return features, targets, weights * tf.cast(rows < count, tf.float32)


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


def _optimizer(recipe: Recipe, rate: float, steps: int, variables: list[keras.Variable]) -> keras.Optimizer:
    if recipe.cosine_decay:
        warm_up = steps // 20
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 10, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
        )
    # Kim's CNN, which the paper builds on, runs Adadelta with this epsilon. Keras's is too small to get going.
    extra = {"epsilon": 1e-6} if recipe.optimizer == "adadelta" else {}
    optimizer = keras.optimizers.get({"class_name": recipe.optimizer, "config": {"learning_rate": rate, **extra}})
    optimizer.build(variables)
    return optimizer
