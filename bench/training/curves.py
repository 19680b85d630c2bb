"""Training curves, written as TensorBoard's event files."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.runtime import processes


@contextmanager
def curve_logger(folder: Path | None, first_step: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yield a function that logs a step's values by name. Without a folder, it does nothing.

    Steps from `first_step` on, which a stopped run logged after its checkpoint, are replaced.
    """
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
