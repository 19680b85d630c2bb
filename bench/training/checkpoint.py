"""Checkpoints, from which a stopped training goes on."""

import io
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bench.runtime import processes
from bench.runtime.files import write_bytes
from bench.runtime.progress import say

Curve = list[dict[str, float]]  # the loss terms of each step

LEAST_SECONDS = 20.0  # between two checkpoints
_SAVING_SHARE = 0.02  # the largest share of the training time that saving may take


class Checkpoint:
    """The weights, the optimiser and the step. Random state and the place in the data follow from the step."""

    def __init__(
        self, file: Path | None, module: nn.Module, optimiser: torch.optim.Optimizer, average: list[torch.Tensor]
    ) -> None:
        self.file = file  # None for a training that is never resumed
        self.module = module
        self.optimiser = optimiser
        self.average = average  # of the weights so far, where the phase keeps one
        self.memory: dict[Any, Any] = getattr(module, "training_memory", {})  # state that is not a weight
        self.next_save_time = time.monotonic() + LEAST_SECONDS

    def restore(self) -> Curve:
        """Load the checkpoint into the module and the optimiser, and return the losses so far: none at a new start."""
        if self.file is None or not self.file.exists():
            return []
        try:
            with zipfile.ZipFile(self.file) as archive:
                damaged_member = archive.testzip()
            if damaged_member:
                raise zipfile.BadZipFile(damaged_member)
            state = torch.load(self.file, map_location=next(self.module.parameters()).device, weights_only=True)
        except Exception:  # a damaged file can fail in any of the readers' ways
            say(f"{self.file} is damaged, so this training starts again.")
            return []
        self.module.load_state_dict(state["module"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.memory.update(state.get("memory", {}))
        self.average[:] = state.get("average", [])
        curve: Curve = state["curve"]
        return curve

    def save(self, curve: Curve, *, now: bool = False) -> None:
        """Write the checkpoint if one is due, or at once with `now`. Only the main process writes."""
        start = time.monotonic()
        is_due = now or start >= self.next_save_time
        if self.file is None or not (is_due and processes.is_main()):
            return
        state = {
            "module": self.module.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "format": 1,
            "curve": curve,
            "memory": self.memory,
            "average": self.average,
        }
        content = io.BytesIO()
        torch.save(state, content)
        write_bytes(self.file, content.getbuffer())  # PyTorch's file writer hides that the disk is full
        saving_seconds = time.monotonic() - start
        self.next_save_time = time.monotonic() + max(LEAST_SECONDS, saving_seconds / _SAVING_SHARE)
