"""Stopping a training between two steps, so that Ctrl-C and Slurm's time limit lose no work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bench.runtime import processes

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

Save = Callable[[], None]


@contextmanager
def deferred_stop_signals() -> Iterator[Callable[[Save], None]]:
    """Defer Ctrl-C and SIGTERM, and yield a function `stop_if_signalled(save)` to call after each step.

    If any process has had a signal, that function calls `save` and then stops all processes. A second Ctrl-C acts
    at once. A second SIGTERM does not, since Slurm and torchrun each send one.
    """
    original_handlers = _replaceable_handlers()
    pending: list[int] = []

    def defer(number: int, _: object) -> None:
        pending.append(number)
        if number == signal.SIGINT:
            signal.signal(number, original_handlers[signal.SIGINT])

    def restore_handlers() -> None:
        for number, handler in original_handlers.items():
            signal.signal(number, handler)

    def stop_if_signalled(save: Save) -> None:
        # A signal may reach only one process, or reach the others a step later.
        received = [number for of_process in processes.gather(list(pending)) for number in of_process]
        if received:
            save()
            processes.gather(None)  # wait for the save, since the launcher ends all as soon as one has gone
            pending.clear()
            restore_handlers()
            signal.raise_signal(received[0])

    for number in original_handlers:
        signal.signal(number, defer)
    try:
        yield stop_if_signalled
    finally:
        restore_handlers()
        if pending:
            signal.raise_signal(pending[0])


def _replaceable_handlers() -> dict[signal.Signals, Any]:
    """Return the handlers of the stop signals that are not ignored. Only the main thread may replace any."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    return {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}
