"""The environment variables by which a launcher tells a process that it is one of a group."""

import os
import re

_LAUNCHER_VARIABLE = re.compile(
    r"""
    (LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE) | ROLE_NAME | MASTER_(ADDR|PORT) | (TORCHELASTIC|PET)_.*  # torchrun
    | (ACCELERATE|FSDP|MEGATRON_LM|PARALLELISM_CONFIG)_.* | FORK_LAUNCHED  # accelerate launch
    | (PMI|PMIX|OMPI_COMM_WORLD|MV2_COMM_WORLD)_.* | MPI_LOCAL(RANKID|NRANKS)  # mpirun
    | SUBMITIT_.* | SLURM_(PROCID|LOCALID|NODEID|NTASKS|NPROCS|NTASKS_PER_NODE)  # a Slurm job
    """,
    re.VERBOSE,
)


def launcher_variables() -> list[str]:
    """Return the names of the launchers' variables that are set in this process."""
    # A PyTorch program that inherited them would try to join our group.
    return [name for name in os.environ if _LAUNCHER_VARIABLE.fullmatch(name)]


def clean_environment() -> dict[str, str]:
    """Return this process's environment without the launcher's variables."""
    hidden = set(launcher_variables())
    return {name: value for name, value in os.environ.items() if name not in hidden}
