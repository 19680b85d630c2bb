"""A training with loader workers whose process group gets SIGTERM, as from Slurm. Run it in a session of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from bench.training import loader, loop
from darkbench_adapters.phases import Phase

ON_CPU = {"seed": 0, "device": torch.device("cpu"), "precision": "float32"}
PHASE = Phase("test", 20, 4, 1e-2, micro_batch=1)
SIGNALLED_STEP = 2
RESUME = Path("stopped.pt")


class SignalledLine:
    def __init__(self, signalled):
        self.signalled = signalled

    def losses(self, module, batch, progress):
        # Once for each micro-batch, so more than once, as when both Slurm and torchrun send it.
        if self.signalled and progress == SIGNALLED_STEP / PHASE.steps:
            assert os.getpgrp() == os.getpid(), "the signal would reach processes that are not this test's"
            sender = f"import os; os.killpg({os.getpid()}, {signal.SIGTERM.value})"
            subprocess.run([sys.executable, "-S", "-c", sender], start_new_session=True, check=True)
        x = torch.tensor(batch)[:, None]
        return {"fit": (module(x) - x.sin()).square().mean()}


def train(*, signalled=False, workers=0, resume=RESUME):
    torch.manual_seed(0)
    module = torch.nn.Linear(1, 1)
    with patch.object(loader, "worker_count", return_value=workers):
        notes = loop.train(SignalledLine(signalled), module, PHASE, float, resume=resume, **ON_CPU)
    return module.state_dict(), notes


def stopped_by_sigterm(*, signalled):
    """Return how many steps are on disk when the signal reaches this process's own handler."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        train(signalled=signalled, workers=2)
    except KeyboardInterrupt:
        return len(torch.load(RESUME)["curve"])


if __name__ == "__main__":
    train(signalled=True, workers=2)
