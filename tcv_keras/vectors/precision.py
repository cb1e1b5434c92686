"""The precision in which a frozen encoder fills a cache."""

from pathlib import Path

import tensorflow as tf

_PROCESSOR = Path("/proc/cpuinfo")


def fastest_policy() -> str:
    """A Keras dtype policy. bfloat16's error is far below that of int8 export.

    It is twice as fast on a processor that has it, and over a hundred times slower where AVX-512 must emulate it.
    """
    is_native = _PROCESSOR.exists() and "avx512_bf16" in _PROCESSOR.read_text().split()
    return "mixed_bfloat16" if is_native or tf.config.list_logical_devices("GPU") else "float32"
