"""The experiments. Listing them imports neither NumPy nor PyTorch."""

from bench.experiments.experiment import Experiment
from bench.experiments.tables import detection, enhance_first, enhancement, robustness, segmentation, synthesis
from bench.runtime.extensions import with_extensions

BUILT_IN = (
    *segmentation.EXPERIMENTS,
    *robustness.EXPERIMENTS,
    *detection.EXPERIMENTS,
    *enhance_first.EXPERIMENTS,
    *enhancement.EXPERIMENTS,
    *synthesis.EXPERIMENTS,
)


def all_experiments() -> dict[str, Experiment]:
    """Return the built-in experiments and the extensions', by name, in the order of the leaderboards' index."""
    return with_extensions(Experiment, BUILT_IN)


def runnable_experiments() -> dict[str, Experiment]:
    """Return those that `bench run` takes: the papers' tables first, and then the others by name."""
    runnable = [experiment for experiment in all_experiments().values() if not experiment.compares]
    runnable.sort(key=lambda experiment: (not experiment.name.startswith("table"), experiment.name))
    return {experiment.name: experiment for experiment in runnable}
