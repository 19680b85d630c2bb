"""What was asked for, and which kind of model answers it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.media import images, video
from bench.media.finding import footage_under
from bench.media.footage import Footage
from bench.runtime import methods
from bench.runtime.files import refuse_overwrite
from bench.scoring.coco_json import Category
from bench.stages.run import Run
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.plugins.external import ResultsFile


class Job(NamedTuple):
    name: str
    footage: Footage
    output: Path
    synthesizer: str
    keep: int | None
    least_score: float
    classes: tuple[str, ...]

    @property
    def categories(self) -> list[Category]:
        return [Category(*entry) for entry in enumerate(self.classes, start=1)]


def _role(run: Run, name: str) -> str:
    own = name.removeprefix("sdsd-then-")
    if guest := methods.guest(own):
        if guest.role == "synthesizer" or isinstance(guest.origin, ResultsFile):
            raise InputError(f"{own} is no model that can be run. A synthesizer goes with `bench synth`.")
        return guest.role
    if name in registry.ENHANCERS:
        return "enhancer"
    if registry.is_detector(name.partition("+")[0]):
        return "detector"
    if own not in (segmenters := [*registry.READY_MODELS, *registry.vis_models(run.scale.name)]):
        known = [*segmenters, *registry.DETECTORS, *registry.ENHANCERS, *methods.guest_names()]
        raise unknown(f"{run.scale.name}-scale model", own, known)
    return "segmenter"


def predict(
    run: Run,
    name: str,
    source: Path,
    output: Path,
    *,
    synthesizer: str,
    keep: int | None,
    least_score: float,
    classes: Sequence[str],
) -> dict[str, Any]:
    from bench.tasks import old_boxes, old_frames, old_tracks

    if keep is not None and keep < 1:
        raise InputError("--keep must be at least 1.")
    role, (footage, *others) = _role(run, name), footage_under(source)
    if others:
        raise InputError(f"{source}: it holds {1 + len(others)} videos or folders of frames. Name one.")
    if role != "enhancer" and output.suffix.lower() in {*video.SUFFIXES, *images.SUFFIXES, ".json"}:
        raise InputError(f"{output}: the output is a folder, which gets results.json and an overlay.")
    refuse_overwrite(output, source)
    work = {"segmenter": old_tracks.predict, "detector": old_boxes.predict, "enhancer": old_frames.predict}[role]
    found = work(run, Job(name, footage, output, synthesizer, keep, least_score, tuple(classes)))
    return {"output": str(output), "model": name, "frames": footage.length, **found}
