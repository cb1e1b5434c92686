"""Imports TensorFlow quickly, and keeps its messages out of a user's terminal."""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Iterator

from tcv_keras import errors
from tcv_keras.process.memory import keep_freed_memory

_OPTIONAL_FOR_KERAS = ("scipy.signal", "sklearn", "matplotlib", "pandas")


@functools.cache
def load_tensorflow() -> None:
    """Imports TensorFlow quietly. Call it before importing any module that needs it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("NO_GCE_CHECK", "true")  # TensorFlow would otherwise look for a cloud's metadata address.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with silenced(), _lean_import() if errors.is_command else contextlib.nullcontext():
        import tensorflow as tf
        import tensorflow_text  # noqa: F401

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
    if errors.is_command:
        optimize_graphs(False)
        keep_freed_memory()
        trace_without_stacks()


def trace_without_stacks() -> None:
    """TensorFlow records the call stack of every op that it traces, which only a traceback would show."""
    import tensorflow as tf
    from tensorflow.python.util import tf_stack

    tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)
    tf.debugging.disable_traceback_filtering()


def optimize_graphs(is_wanted: bool) -> None:
    """Switches Grappler on or off. It spends a second or two on each graph, which most of ours never win back."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_wanted})


def tune_for_skip_gram() -> None:
    """Suits the process to many small steps. It does nothing once TensorFlow is imported."""
    if "tensorflow" in sys.modules:
        return
    # oneDNN does small matrix products in under half the time, but TensorFlow chooses it only on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    keep_freed_memory()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards what native code writes to standard error, some of which no setting turns off."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


@contextlib.contextmanager
def _lean_import() -> Iterator[None]:
    """Hides the packages that Keras imports only if it finds them, for features that no command uses."""
    hidden = [name for name in _OPTIONAL_FOR_KERAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
