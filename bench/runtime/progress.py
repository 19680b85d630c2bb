"""Progress and notices. They go to standard error, so that standard output holds only results."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from bench.runtime import processes

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
bars = True  # a worker process that shares the terminal sets this to False


def say(message: str) -> None:
    """Print a notice, from the main process only."""
    if processes.is_main():
        console.print(message)


def track[Item](items: Iterable[Item], label: str, total: int, done: int = 0) -> Iterator[Item]:
    """Yield the items under a progress bar that runs from `done` to `total`. Only a terminal shows it."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    is_shown = bars and console.is_terminal and processes.is_main()
    with Progress(*columns, console=console, transient=True, disable=not is_shown, refresh_per_second=2) as bar:
        task = bar.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def in_words(seconds: float) -> str:
    """Return a duration in the unit that suits it, such as "25 minutes"."""
    if seconds < 90:
        return f"{seconds:.0f} seconds"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:,.1f} hours"
