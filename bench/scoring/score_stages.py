"""Scores as a stage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.data.photos import Photos
from bench.data.types import Videos
from bench.scoring.estimates import Estimate, Scores
from bench.stages.cache import Stage
from bench.stages.run import Run


@contextmanager
def truth_file(test: Videos | Photos) -> Iterator[Path]:
    """The labels as a file, so that a table is scored just as a user's own files are."""
    with TemporaryDirectory() as scratch:
        (truth := Path(scratch, "truth.json")).write_bytes(test.truth_json())
        yield truth


def scores_stage(
    run: Run,
    label: str,
    settings: Mapping[str, Any],
    inputs: Sequence[Stage[Any] | None],
    measure: Callable[[], Scores],
    needs: Sequence[str] = (),
    kind: str = "score",
) -> Stage[Scores]:
    def build(folder: Path) -> None:
        arrays: dict[str, Any] = {
            name: np.r_[score.value, score.bounds, score.left_out] for name, score in measure().items()
        }
        np.savez(folder / "scores.npz", **arrays)

    def read(folder: Path) -> Scores:
        with np.load(folder / "scores.npz") as stored:
            return {name: Estimate(float(x[0]), x[3:], (float(x[1]), float(x[2]))) for name, x in stored.items()}

    return run.cache.stage(kind, label, settings, inputs, build, read, needs=needs)
