"""Ends a command at Ctrl-C without a traceback, even while it is still importing."""

import os
import signal

INTERRUPTED = 130  # This is the exit status.


def exit_at_interrupt() -> None:
    """Makes Ctrl-C exit at once. It suits a command's imports, which leave nothing to clean up."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit_now)


def raise_at_interrupt() -> None:
    """Undoes `exit_at_interrupt`, so that the command's own work can clean up."""
    if signal.getsignal(signal.SIGINT) is _exit_now:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit_now(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)
