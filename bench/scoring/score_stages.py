"""Scores as a stage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np

from bench.scoring.estimates import Estimate, Floats, Scores
from bench.stages.cache import Stage
from bench.stages.costs import Work
from bench.stages.run import Run


class LabelledSet(Protocol):
    """A test set that can give its ground truth as a COCO or YouTube-VIS file."""

    def truth_json(self) -> bytes:
        """Return the content of the ground-truth file."""


@contextmanager
def truth_file(test: LabelledSet) -> Iterator[Path]:
    """Yield a temporary file with a test set's ground truth, so that a table is scored just as a user's files are."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "truth.json")
        path.write_bytes(test.truth_json())
        yield path


def _pack(score: Estimate) -> Floats:
    """Return a score as one array: its value, its two bounds, then its left-out values."""
    packed: Floats = np.r_[score.value, score.bounds, score.left_out]
    return packed


def _unpack(packed: Floats) -> Estimate:
    return Estimate(value=float(packed[0]), bounds=(float(packed[1]), float(packed[2])), left_out=packed[3:])


def scores_stage(
    run: Run,
    label: str,
    settings: Mapping[str, Any],
    inputs: Sequence[Stage[Any] | None],
    measure: Callable[[], Scores],
    needs: Sequence[str] = (),
    kind: str = "score",
    work: Work | None = None,
) -> Stage[Scores]:
    """Return a stage that caches the scores that `measure` returns. `needs` names the pretrained weights it loads."""

    def build(folder: Path) -> None:
        arrays: dict[str, Any] = {name: _pack(score) for name, score in measure().items()}
        np.savez(folder / "scores.npz", **arrays)

    def read(folder: Path) -> Scores:
        with np.load(folder / "scores.npz") as stored:
            return {name: _unpack(packed) for name, packed in stored.items()}

    return run.cache.stage(kind, label, settings, inputs, build, read, needs=needs, work=work)
