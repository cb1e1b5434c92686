"""The devices and workers that share a training step: several GPUs, or the workers that TF_CONFIG names."""

import dataclasses
import functools
import json
import os
import shutil

import numpy as np
import tensorflow as tf

from tcv_keras.errors import InputError
from tcv_keras.startup import silenced


@dataclasses.dataclass(frozen=True)
class Devices:
    """Every worker holds ordinary variables and applies the same summed gradients. Only the chief touches the run."""

    strategy: tf.distribute.Strategy
    workers: int = 1
    is_chief: bool = True

    def from_chief(self, content: bytes) -> bytes:
        """Returns the chief's `content` on every worker, once all have called this."""
        if self.workers == 1:
            return content
        length = int(self._first(np.array([len(content)], np.int64))[0])
        padded = (content if self.is_chief else b"").ljust(length + 8 - length % 8, b"\0")
        return self._first(np.frombuffer(padded, np.int64)).tobytes()[:length]

    def _first(self, values: np.ndarray) -> np.ndarray:
        own = self.strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(values * (replica.replica_id_in_sync_group == 0))
        )
        return self.strategy.reduce("SUM", own, None).numpy()


@functools.cache
def join() -> Devices:
    """With several workers, this waits for them all, and must come before any other use of TensorFlow."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = config.get("cluster", {})
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(jobs.get(job, ())))]
        place = tasks.index((config["task"]["type"], int(config["task"]["index"]))) if len(tasks) > 1 else 0
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            'TF_CONFIG must be like {"cluster": {"worker": ["a:1234", "b:1234"]}, "task": {"type": "worker", '
            '"index": 0}}. Correct it, or unset it to train on this machine alone.'
        ) from error
    with silenced():
        if len(tasks) > 1:
            return Devices(tf.distribute.MultiWorkerMirroredStrategy(), len(tasks), is_chief=place == 0)
        several = len(tf.config.list_logical_devices("GPU")) > 1
    return Devices(tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy())


def describe() -> str:
    """Says what training runs on, since TensorFlow's own messages are hidden."""
    if count := len(tf.config.list_logical_devices("GPU")):
        return f"Using {count} GPUs." if count > 1 else "Using the GPU."
    if shutil.which("nvidia-smi"):
        return "Using the CPU. For this machine's NVIDIA GPU, install the `gpu` extra: pip install '.[gpu]'"
    return "Using the CPU."
