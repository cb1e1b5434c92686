"""How many threads to use, and that a forked process has none of TensorFlow's."""

import contextlib
import os
from collections.abc import Iterator

from tcv_keras.errors import InputError

_OP_THREADS = "TF_NUM_INTRAOP_THREADS"
_running_in: list[int] = []  # This holds the process in which TensorFlow has started its threads.


def usable_cores() -> int:
    """The cores that this process may run on, or as many as `OMP_NUM_THREADS` allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(allowed) or cores) if allowed.isdecimal() else cores


def refuse_forked_process() -> None:
    """Refuses to run a model in a fork, which lacks TensorFlow's threads and would wait for them for ever."""
    if not _running_in:
        _running_in.append(os.getpid())
    if _running_in != [os.getpid()]:
        raise InputError(
            "This process was forked after a model was loaded, and TensorFlow cannot run in it. "
            'Load the model in each worker and not before, or start the workers with "spawn".'
        )


@contextlib.contextmanager
def each_op_on_one_thread() -> Iterator[None]:
    """Keeps TensorFlow from splitting small ops, which only makes them wait when our own threads fill the cores.

    It takes effect if TensorFlow has run nothing yet.
    """
    is_users_choice = _OP_THREADS in os.environ
    os.environ.setdefault(_OP_THREADS, "1")
    try:
        yield
    finally:
        if not is_users_choice:
            del os.environ[_OP_THREADS]
