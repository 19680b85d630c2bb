"""An enhancer's frames, as an image, a video or a folder."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from adapters import registry
from adapters.exchange import Command
from adapters.protocols import Frame
from adapters.windows import enhanced_frames
from bench import methods
from bench.files import whole
from bench.media import video
from bench.media.finding import is_one_scene
from bench.media.footage import saved_frames
from bench.pipeline import darkened, detect, enhance, exchange
from bench.pipeline.box_data import coco_photos
from bench.pipeline.checks import checked_footage
from bench.pipeline.dark_data import pair_data
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained, imported
from bench.predict.job import Job
from bench.progress import track
from bench.synth_files import check_output


def _model(setup: Setup, job: Job) -> Trained[Any]:
    if job.name == "unet":
        return detect.trained_restorer(setup, coco_photos(setup, "train"))
    if (guest := methods.guest(job.name)) and not guest.trains:
        return Trained(job.name, guest.model(), None)
    if not guest and (given := [name for name in setup.weights if name in registry.PAIRED_SETS]):
        return imported(setup, given[0], registry.enhancer(job.name, "paper").model)
    data, real = pair_data(setup)[0], bool(guest) or job.synthesizer == "real-pairs"
    darkening = None if real else darkened.pair_darkening(setup, data, job.synthesizer)
    return enhance.trained_enhancer(setup, data.train, darkening, real=real, guest=guest)


def predict(setup: Setup, job: Job) -> dict[str, Any]:
    """Enhance the job's footage and write it, with its alpha and sound where the output holds them."""
    footage = job.footage
    as_file = check_output([footage], job.output)
    checked_footage(setup.cache, footage.files[0].name, [footage])
    footage.say_unused_range()
    model = _model(setup, job)
    for_times, for_pixels = tee(footage.transformed(lambda _, frame: frame))
    with ExitStack() as stack, whole(job.output) as draft:
        sources = (timed.frame for timed in for_pixels)
        if isinstance(model.model, Command):
            exchange.frames(model.model, [footage], scratch := Path(stack.enter_context(TemporaryDirectory())))
            made: Iterator[Frame] = (
                frame for frame, _ in zip(saved_frames("", scratch / "0").frames(), sources, strict=True)
            )
        elif len(footage.files) > 1 and not is_one_scene(footage.files):  # unrelated stills are no window
            module = stack.enter_context(model.running(setup))[0]
            made = (model.model.enhance(module, frame[None]) for frame in sources)
        else:
            made = enhanced_frames(model.model, stack.enter_context(model.running(setup))[0], sources)
        frames = track(
            map(video.Timed, made, (timed.seconds for timed in for_times), strict=True), "enhancing", footage.length
        )
        footage.save(frames, draft, as_file=as_file)
    return {}
