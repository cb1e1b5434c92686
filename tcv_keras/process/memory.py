"""Tunes Python's garbage collector and glibc's allocator."""

import atexit
import ctypes
import gc
import platform

# These are glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes.
_MALLOC_OPTIONS = {-1: 2**27, -2: 2**26, -3: 2**25}


def collect_garbage_rarely() -> None:
    """Speeds up a command's process, in which importing and tracing make millions of objects that last."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Collecting them at exit takes over a second.


def keep_freed_memory() -> None:
    """Stops glibc from handing each step's memory back to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def give_back_freed_memory() -> None:
    """Collects what has cycles, such as a replaced model, and returns its memory to the system."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
