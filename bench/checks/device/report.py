"""The tables that `bench check device` prints."""

from collections.abc import Mapping, Sequence

from bench.checks.device.measuring import FORWARD_TOLERANCE, GRADIENT_TOLERANCE, Measured
from bench.reports.grids import Cell, Grid, Value


def _name(measured: Measured) -> str:
    return measured.model if measured.phase in (None, measured.model) else f"{measured.model}, {measured.phase}"


def _speed_row(measured: Measured) -> list[Cell]:
    wait = measured.data_wait_share
    return [
        _name(measured),
        Value(measured.batch, 0),
        Value(measured.steps_per_second, 2),
        Value(None if wait is None else 100 * wait, 0),
        Value(measured.hours, 2),
        Value(measured.peak_gib),
        Value(measured.frames_per_second),
    ]


def _agreement_row(measured: Measured) -> list[Cell]:
    errors = (measured.inference_error, measured.loss_error, measured.gradient_error, measured.mixed_loss_error)
    return [_name(measured), measured.result, *("n/a" if error is None else f"{error:.0e}" for error in errors)]


def device_grids(scale: str, conditions: Mapping[str, str], outcomes: Sequence[Measured]) -> list[Grid]:
    """Return one table of speed and memory, and one of the agreement with the CPU."""
    speed = Grid(
        f"Speed at {scale} scale: {conditions['device']}, {conditions['precision']}, torch {conditions['torch']}",
        ["model, phase", "batch", "steps/s", "wait %", "hours", "GiB", "frames/s"],
        [_speed_row(measured) for measured in outcomes],
        [
            "Weights are random, and the footage is generated. Wait is the share of a step spent waiting for data, "
            "hours are for the whole phase, and frames/s is for inference.",
            "GiB is the most that tensors took on a GPU. On a CPU it is the process's memory after the last step.",
        ],
    )
    causes = [f"{_name(measured)}: {measured.cause}" for measured in outcomes if measured.cause]
    agreement = Grid(
        "Relative difference from the CPU in float32, on small inputs",
        ["model, phase", "result", "inference", "loss", "gradient", "mixed loss"],
        [_agreement_row(measured) for measured in outcomes],
        [
            f"The limits are {FORWARD_TOLERANCE:g}, and {GRADIENT_TOLERANCE:g} for the gradient. "
            "Mixed loss is the loss in mixed precision, which has no limit. On a CPU, only that is compared.",
            *causes,
        ],
    )
    return [speed, agreement]
