"""The `bench` command."""

import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from bench.cli import adapt, data, experiments, figure, footage, score, text, upkeep
from bench.cli.options import with_repeated_options
from darkbench_adapters.errors import InputError, as_out_of_memory


def _version() -> str:
    from importlib.metadata import version

    return version("darkbench")


app = App(
    name="bench",
    help="darkbench: the benchmark and evaluation harness for vision in the dark.",
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for command in (
    experiments.run,
    experiments.compare,
    experiments.leaderboard,
    figure.figure,
    footage.synth,
    footage.profile,
    footage.predict,
    adapt.adapt,
):
    app.command(command)
app.command(experiments.list_names, name="list")
app.command(score.app)
app.command(data.app)
app.command(upkeep.checks)
app.command(upkeep.adapter)
app.command(upkeep.cache)


def _cause_of_failure(error: Exception) -> str | None:
    """Return what to tell the user, or None for a fault of ours, which deserves its traceback."""
    if shortage := as_out_of_memory(error):
        return str(shortage)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error}\nThe disk is full. Make room, as with `bench cache prune`; the same command then goes on."
    return str(error) if isinstance(error, OSError | ArithmeticError | RuntimeError) else None


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 if done, 1 for a failed run or check, 2 for bad input."""
    # PyTorch's threads otherwise spin for so long that two runs on the same cores slow each other tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    text.tolerate_any_character()
    words = with_repeated_options(sys.argv[1:] if arguments is None else arguments)
    try:
        status: int | None = app(words, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 0
    except Exception as error:
        if (cause := _cause_of_failure(error)) is None:
            raise
        print(f"Failed: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("Stopped. The same command goes on from what is finished.", file=sys.stderr)
        return 143 if stop.args else 130
    return status or 0


def _terminated(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def program() -> int:
    """Run `main` as a whole process."""
    text.restart_in_utf8()
    # Imports make few cycles, and searching for them is a tenth of a short command.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, _terminated)
    try:
        return main()
    finally:
        # This spares a short command a last search. PyTorch's extensions would report what it leaves as leaks.
        if "torch" not in sys.modules:
            gc.freeze()
