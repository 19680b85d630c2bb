"""What lets a training go on after a stop, and the curves that it shows meanwhile."""

import io
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bench.runtime import processes
from bench.runtime.files import write_bytes
from bench.runtime.progress import say

Curve = list[dict[str, float]]  # the loss terms of each step

LEAST_SECONDS = 20.0  # between two checkpoints
_SAVING_SHARE = 0.02  # of the time, at most


class Checkpoint:
    """The weights, the optimiser and the step. Random state and the place in the data follow from the step."""

    def __init__(self, file: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.file, self.module, self.optimiser = file, module, optimiser
        self.memory: dict[Any, Any] = getattr(module, "training_memory", {})  # state that is not a weight
        self.due = time.monotonic() + LEAST_SECONDS

    def restore(self) -> Curve:
        if not self.file.exists():
            return []
        try:
            with zipfile.ZipFile(self.file) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(damaged)
            state = torch.load(self.file, map_location=next(self.module.parameters()).device, weights_only=True)
        except Exception:  # a damaged file can fail in any of the readers' ways
            say(f"{self.file} is damaged, so this training starts again.")
            return []
        self.module.load_state_dict(state["module"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.memory.update(state.get("memory", {}))
        curve: Curve = state["curve"]
        return curve

    def save(self, curve: Curve, *, now: bool = False) -> None:
        if processes.is_main() and (now or time.monotonic() >= self.due):
            start, content = time.monotonic(), io.BytesIO()
            state = {"module": self.module.state_dict(), "optimiser": self.optimiser.state_dict()}
            torch.save(state | {"format": 1, "curve": curve, "memory": self.memory}, content)
            write_bytes(self.file, content.getbuffer())  # PyTorch's own writer hides that the disk is full
            self.due = time.monotonic() + max(LEAST_SECONDS, (time.monotonic() - start) / _SAVING_SHARE)


@contextmanager
def held_signals() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Hold Ctrl-C and SIGTERM until the yielded function's next call, which saves first and then stops all processes.

    A second Ctrl-C acts at once. A second SIGTERM does not, since Slurm and torchrun each send one.
    """
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {
        number: handler for number in numbers if (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        held.append(number)
        if number == signal.SIGINT:
            signal.signal(number, usual[signal.SIGINT])

    def stop(number: int) -> None:
        held.clear()
        for usual_number, handler in usual.items():
            signal.signal(usual_number, handler)
        signal.raise_signal(number)

    def release(save: Callable[[], None]) -> None:
        # A signal may reach only one process, or reach the others a step later.
        received = [number for of_process in processes.gather(list(held)) for number in of_process]
        if received:
            save()
            processes.gather(None)  # the launcher ends all as soon as one has gone
            stop(received[0])

    for number in usual:
        signal.signal(number, hold)
    try:
        yield release
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if held:
            stop(held[0])


@contextmanager
def curves(folder: Path | None, first_step: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Event files for TensorBoard. Steps that a stopped run logged after its checkpoint are replaced."""
    if folder is None or not processes.is_main():
        yield lambda step, values: None
        return
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.summary_pb2 import Summary

    folder.mkdir(parents=True, exist_ok=True)
    # Written in this thread, so that a full disk is an error and not a stalled queue.
    writer = EventsWriter(str(folder / "events"), f".{first_step:09d}")  # or two starts in one second share a file
    writer.write_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
    writer.write_event(Event(wall_time=time.time(), step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def log(step: int, values: dict[str, float]) -> None:
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
        writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        writer.flush()

    try:
        yield log
    finally:
        writer.close()
