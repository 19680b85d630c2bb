import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHONPATH = os.pathsep.join(str(ROOT / folder) for folder in (".", "adapters", "reference_impl"))
SHARED = ROOT.parent / "shared"


def torchrun(*arguments):
    """Two processes that meet on the loopback address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = os.environ | {"PYTHONPATH": PYTHONPATH, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    if sys.platform == "linux":
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    return subprocess.run(
        [*launcher, *arguments], env=environment, check=True, stdout=subprocess.PIPE, timeout=300
    ).stdout


def without_pytorch(*statements, unused=("torch",), **variables):
    """What the statements print in a new interpreter, in which they must not import those modules."""
    check = f"assert not sys.modules.keys() & {set(unused)}"
    program = "\n".join(["import sys, bench", "from bench.cli.main import main", *statements, check])
    return subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables, text=True)
