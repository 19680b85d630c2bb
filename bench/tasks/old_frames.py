"""An enhancer's frames, as an image, a video or a folder."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.data.box_sets import coco_photos
from bench.data.checking import checked_footage
from bench.data.dark_sets import pair_data
from bench.media import video
from bench.media.finding import is_one_scene
from bench.media.footage import saved_frames
from bench.runtime import methods
from bench.runtime.files import atomic_write
from bench.runtime.progress import track
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.synthesis.files import check_output
from bench.tasks import old_detect, old_enhance, old_exchange
from bench.tasks.old_job import Job
from bench.training.models import TrainedModel, imported
from darkbench_adapters import registry
from darkbench_adapters.enhancement.windows import enhanced_frames
from darkbench_adapters.plugins.external import Command
from darkbench_adapters.protocols import Frame


def _model(run: Run, job: Job) -> TrainedModel[Any]:
    if job.name == "unet":
        return old_detect.trained_restorer(run, coco_photos(run, "train"))
    if (guest := methods.guest(job.name)) and not guest.trains:
        return TrainedModel(job.name, guest.model(), None)
    if not guest and (given := [name for name in run.weights if name in registry.PAIRED_SETS]):
        return imported(run, given[0], registry.enhancer(job.name, "paper").model)
    data, real = pair_data(run)[0], bool(guest) or job.synthesizer == "real-pairs"
    applied = None if real else darkening.pair_darkening(run, data, job.synthesizer)
    return old_enhance.trained_enhancer(run, data.train, applied, real=real, guest=guest)


def predict(run: Run, job: Job) -> dict[str, Any]:
    """Enhance the job's footage and write it, with its alpha and sound where the output holds them."""
    footage = job.footage
    as_file = check_output([footage], job.output)
    checked_footage(run.cache, footage.files[0].name, [footage])
    footage.say_unused_range()
    model = _model(run, job)
    for_times, for_pixels = tee(footage.transformed(lambda _, frame: frame))
    with ExitStack() as stack, atomic_write(job.output) as draft:
        sources = (timed.frame for timed in for_pixels)
        if isinstance(model.model, Command):
            old_exchange.frames(model.model, [footage], scratch := Path(stack.enter_context(TemporaryDirectory())))
            made: Iterator[Frame] = (
                frame for frame, _ in zip(saved_frames("", scratch / "0").frames(), sources, strict=True)
            )
        elif len(footage.files) > 1 and not is_one_scene(footage.files):  # unrelated stills are no window
            module = stack.enter_context(model.running(run))[0]
            made = (model.model.enhance(module, frame[None]) for frame in sources)
        else:
            made = enhanced_frames(model.model, stack.enter_context(model.running(run))[0], sources)
        frames = track(
            map(video.Timed, made, (timed.seconds for timed in for_times), strict=True), "enhancing", footage.length
        )
        footage.save(frames, draft, as_file=as_file)
    return {}
