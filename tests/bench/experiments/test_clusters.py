"""Jobs on made-up GPUs, and on a made-up Slurm that runs each batch script at once."""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.experiments import clusters
from bench.experiments.slurm import slurm_requests
from bench.records.record import read_records
from bench.runtime.scales import PAPER
from bench.stages.cache import Cache
from darkbench_adapters.gpus import Gpus
from tests.support import PYTHONPATH

# It runs the script again for as long as the job asks to be requeued.
SBATCH = """#!/bin/sh
cp "$1" submitted.sh; env > submitted.env; echo "Submitted batch job $$"
export SLURM_JOB_ID=$$ SLURM_PROCID=0 SLURM_NTASKS=1
touch requeue
(sleep 0.2; while rm requeue; do bash submitted.sh; done) > slurm.log 2>&1 &
"""
# An enhancer whose job gets Slurm's warning during its third step.
WARNED = """
import os, signal, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))
        self.calls = 0

    def losses(self, batch):
        self.calls += 1
        if self.calls == 3 and not os.path.exists("requeued"):
            os.kill(os.getpid(), signal.SIGUSR2)
        return self.gain ** 2

    def enhance(self, frames):
        return frames[0]
"""


@pytest.fixture
def slurm(monkeypatch):
    programs = {
        "sbatch": SBATCH,
        "srun": '#!/bin/sh\nshift 5\nexec "$@"\n',
        "scontrol": '#!/bin/sh\necho "$1" >> requeued; touch requeue\n',
        "sacct": "#!/bin/sh\n",
    }
    Path("bin").mkdir()
    for name, script in programs.items():
        Path("bin", name).write_text(script)
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", PYTHONPATH)
    monkeypatch.setattr(clusters, "_POLL_SECONDS", 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="it runs shell scripts")
def test_a_slurm_job_at_its_time_limit_saves_and_goes_on(cli, slurm, monkeypatch):
    monkeypatch.setattr(clusters, "COSTS", {"train": 1})  # one job is enough
    monkeypatch.setenv("MASTER_PORT", "29500")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    Path("warned.py").write_text(WARNED)
    Path("bench.toml").write_text('[slurm]\ntime = "00:05:00"\n')
    cli("run", "table5", "--rows", "warned.py:Net", "--scale", "smoke", "--executor", "slurm", "--device", "cpu")
    (training,) = [step for step in read_records(Path("results"))[0].stages if step.kind == "train"]
    assert training.notes["resumed_at_step"] == 3 and Path("requeued").read_text() == "requeue\n"
    script = Path("submitted.sh").read_text()
    assert "--time=5\n" in script and "--mem=32G" in script and "--requeue" in script and "--gpus" not in script
    variables = {line.partition("=")[0] for line in Path("submitted.env").read_text().splitlines()}
    assert variables & {"MASTER_PORT", "SLURM_MEM_PER_CPU", "SBATCH_ACCOUNT"} == {"SBATCH_ACCOUNT"}
    assert os.environ["SBATCH_ACCOUNT"] == "lab" and os.environ["MASTER_PORT"] == "29500"


@pytest.mark.parametrize(
    ("options", "defaults"),
    [
        ({}, {"gpus_per_node", "cpus_per_task", "mem"}),
        ({"gres": "gpu:a100:1", "mem_per_cpu": "4G"}, {"cpus_per_task"}),
        ({"gres": "scratch:100"}, {"gpus_per_node", "cpus_per_task", "mem"}),
        ({"gpus_per_task": 1, "cpus_per_gpu": 4, "mem_per_gpu": "9G"}, set()),
        ({"additional_parameters": {"gpus": 1, "mem-per-cpu": "4G"}}, {"cpus_per_task"}),
        ({"gpus_per_node": 0}, {"cpus_per_task", "mem"}),
    ],
)
def test_a_default_request_gives_way_to_any_form_of_the_users(options, defaults):
    assert slurm_requests(options, gpu=True).keys() & {"gpus_per_node", "cpus_per_task", "mem"} == defaults


def test_slurms_forms_of_a_time_limit_become_minutes():
    forms = {90: 90, "90:30": 91, "2:30:00": 150, "1-2": 1560, "1-2:30": 1590, "2-00:00:00": 2880}
    assert {time: slurm_requests({"time": time}, gpu=True)["time"] for time in forms} == forms


class Waits:
    """Stands for a request. Each stage notes its GPU, and when it held it."""

    def __init__(self, root):
        self.root = root

    def on_device(self, device):
        return self

    def stages(self):
        def build(folder):
            start = time.time()
            time.sleep(0.3)
            (folder / "use").write_text(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], start, time.time()]))

        cache = Cache(self.root)
        return [cache.stage("train", "", {"n": n}, [], build, lambda folder: folder / "use") for n in range(3)]


def test_local_jobs_get_a_gpu_each_and_wait_for_one(monkeypatch):
    monkeypatch.setattr(clusters, "find_gpus", lambda: Gpus(["A", "B"]))
    monkeypatch.setattr(clusters, "_POLL_SECONDS", 0.05)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-1f2e")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([PYTHONPATH, str(Path(__file__).parent)]))
    request = Waits(Path("cache").absolute())
    stages = request.stages()
    run = SimpleNamespace(cache=stages[0].cache, device=None, scale=PAPER)
    clusters.build_locally(request, run, stages)
    first, second, third = (json.loads(stage.value.read_text()) for stage in stages)
    assert (first[0], second[0]) == ("5", "GPU-1f2e")
    assert third[1] > {first[0]: first, second[0]: second}[third[0]][2]
    run.device = "cuda:1"
    assert clusters.local_slots(run) == [{"CUDA_VISIBLE_DEVICES": "GPU-1f2e"}]
    run.device = "cpu"
    assert clusters.local_slots(run) == [{}]
