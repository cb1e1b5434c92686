"""Avoids tracing a function twice, since tracing takes longer than answering a few texts does."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def shared_trace(function: Callable[..., Any], signature: Sequence[Any]) -> Callable[..., Any]:
    """Traces the function once for all the graphs that call it. Outside a graph, it runs op by op."""
    traced = tf.function(function, signature, autograph=False)
    return lambda *arguments: (function if tf.executing_eagerly() else traced)(*arguments)
