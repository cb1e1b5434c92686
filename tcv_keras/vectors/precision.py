"""The precision in which an encoder computes."""

from pathlib import Path

import tensorflow as tf

_PROCESSOR = Path("/proc/cpuinfo")
_AMPERE = (8, 0)  # NVIDIA's first compute capability with bfloat16.


def fastest_policy() -> str:
    """A Keras dtype policy. bfloat16's error is far below that of int8 export.

    It is twice as fast on a processor that has it, and over a hundred times slower where AVX-512 must emulate it.
    """
    is_native = _PROCESSOR.exists() and "avx512_bf16" in _PROCESSOR.read_text().split()
    return (
        "mixed_bfloat16" if (gpus_have_bfloat16() if tf.config.get_visible_devices("GPU") else is_native) else "float32"
    )


def gpus_have_bfloat16() -> bool:
    """Whether there are GPUs, and all of them compute in bfloat16. A T4 or a V100 does not."""
    details = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    return bool(details) and all(each.get("compute_capability", (0, 0)) >= _AMPERE for each in details)
