"""darkbench: the benchmark and evaluation harness for vision in the dark.

Each function is imported on first use, so `import bench` is instant and does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.adaptation.adapting import adapt
    from bench.reports.publishing import compare, run
    from bench.scoring.enhancement import score_enhance
    from bench.scoring.objects import score_vis
    from bench.scoring.quality import score_quality
    from bench.scoring.realism import score_realism
    from bench.synthesis.arrays import darken
    from bench.synthesis.transform import Darken
    from bench.tasks.detection.scoring import score_det
    from darkbench_adapters.errors import InputError

__all__ = [
    "Darken",
    "InputError",
    "adapt",
    "compare",
    "darken",
    "run",
    "score_det",
    "score_enhance",
    "score_quality",
    "score_realism",
    "score_vis",
]

_HOMES = {
    "Darken": "bench.synthesis.transform",
    "InputError": "darkbench_adapters.errors",
    "adapt": "bench.adaptation.adapting",
    "compare": "bench.reports.publishing",
    "darken": "bench.synthesis.arrays",
    "run": "bench.reports.publishing",
    "score_det": "bench.tasks.detection.scoring",
    "score_enhance": "bench.scoring.enhancement",
    "score_quality": "bench.scoring.quality",
    "score_realism": "bench.scoring.realism",
    "score_vis": "bench.scoring.objects",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
