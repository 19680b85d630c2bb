"""Object detection: train, detect, score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from bench.data.box_sets import BoxData, embedded, footage_at
from bench.data.dark_sets import DarkFootage
from bench.data.photos import Photo, Photos, result_entries
from bench.media.images import resize, with_short_side
from bench.runtime import methods, processes
from bench.runtime.progress import track
from bench.runtime.seeds import derive, rng_for
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import FoundBox
from bench.scoring.estimates import Scores
from bench.scoring.objects import box_scores
from bench.scoring.score_stages import scores_stage, truth_file
from bench.stages.cache import Notes, Stage
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.synthesis.darkening import Darkening
from bench.tasks import old_exchange
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, imported, trained
from darkbench_adapters import registry
from darkbench_adapters.detection import recipes
from darkbench_adapters.detection.detectors import Restorer
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.protocols import BoxSample, DetectionModel, EnhanceSample, Frame, Recipe


def _retinanet(run: Run) -> str:
    return f"retinanet-{run.backbones.cnn}"


def base_name(run: Run) -> str:
    """The detector of every row."""
    name = run.settings.detector or _retinanet(run)
    if not registry.is_detector(name):
        raise unknown("detector", name, [*registry.DETECTORS, f"{registry.HUB_PREFIX}OWNER/NAME"])
    return name


def samples(
    model: DetectionModel, photos: Sequence[Photo], phase: Phase, darkening: Darkening | None, seed: int
) -> Callable[[int], BoxSample]:
    """The images and their geometry follow from the seed alone, so every row sees the same ones."""

    def sample(index: int) -> BoxSample:
        cut = sampling.boxed_image(sampling.in_turn(photos, seed, index), phase, rng_for(seed, "clip", index))
        if darkening is not None:
            cut = cut._replace(image=darkening.apply(cut.image[None], rng_for(seed, "dark", index))[0])
        return model.augment(cut, rng_for(seed, "augment", index))

    return sample


def trained_restorer(run: Run, bright: Stage[Photos] | None) -> TrainedModel[Restorer]:
    """NOD's U-Net, pre-trained on any bright images."""
    source = bright or embedded(run).bright
    assert source is not None

    def feed(model: Restorer, phase: Phase) -> Feed:
        seed = derive(run.seed, phase.name)

        def sample(index: int) -> EnhanceSample:
            rng, photo = rng_for(seed, "clip", index), sampling.in_turn(source.value.photos, seed, index)
            return model.sample(
                sampling.read_crop(photo.footage(), [0], phase.crop, (rng.random(), rng.random()))[0], rng
            )

        return Feed(source.label, {}, [source], lambda: sample)

    return trained(run, "unet", recipes.restorer("unet", run.scale.name), feed)


def _train(
    run: Run,
    name: str,
    recipe: Recipe[Any],
    data: BoxData,
    darkening: Darkening | None = None,
    parts: Sequence[Stage[Path] | None] = (),
) -> TrainedModel[Any]:
    def feed(model: DetectionModel, phase: Phase) -> Feed:
        used = darkening if phase.dark else None
        photos = data.train if phase.dark and used is None else data.bright
        assert photos is not None
        return Feed(
            photos.label + (f", darkened by {used.name}" if used else ""),
            used.settings if used else {},
            [photos, used.bank if used else None, *(parts if phase.dark else ())],
            lambda: samples(model, photos.value.photos, phase, used, derive(run.seed, phase.name)),
            parts if phase.dark else (),
        )

    steps = tuple(step for step in recipe.steps if step.phase.dark or data.bright)
    recipe = msgspec.structs.replace(recipe, steps=steps, checkpoint=name if name in run.weights else None)
    return trained(run, name, recipe, feed, lambda: len(data.names))


def _recipe(run: Run, data: BoxData, variant: str = "fine-tuned", name: str | None = None) -> Recipe[Any]:
    return recipes.recipe(name or base_name(run), run.scale.name, data.names, variant)


def fine_tuned(run: Run, data: BoxData, variant: str = "fine-tuned", name: str | None = None) -> TrainedModel[Any]:
    parts = [trained_restorer(run, data.bright).weights] if recipes.VARIANTS[variant].pretrain else []
    return _train(run, name or base_name(run), _recipe(run, data, variant, name), data, parts=parts)


def on_darkened(run: Run, data: BoxData, synthesizer: str) -> TrainedModel[Any]:
    """The synthesizer sees the dark training images, but not their labels."""
    recipe = _recipe(run, data)
    assert data.train is not None and data.bright is not None and recipe.test_side is not None
    dark = DarkFootage(data.name, footage_at(data.train, recipe.test_side), True)
    clean = footage_at(data.bright, recipe.test_side)
    return _train(
        run, base_name(run), recipe, data, darkening.darkening(run, synthesizer, dark, clean, recipe.test_side)
    )


def bright_start(run: Run, data: BoxData) -> TrainedModel[Any] | None:
    recipe = _recipe(run, data)
    steps = tuple(step for step in recipe.steps if not step.phase.dark)
    return (
        _train(run, base_name(run), msgspec.structs.replace(recipe, steps=steps), data)
        if steps and data.bright
        else None
    )


def off_the_shelf(run: Run, name: str, names: tuple[str, ...]) -> TrainedModel[Any] | None:
    """A detector as it was published, answering with those of its classes that have these names."""
    if (ready := recipes.ready(name, run.scale.name, names, given=name in run.weights)) is None:
        return None
    model, side = ready
    return (
        replace(imported(run, name, model), test_side=side)
        if name in run.weights
        else TrainedModel(name, model, None, test_side=side)
    )


def guest_detector(run: Run, guest: methods.Guest, data: BoxData) -> TrainedModel[Any]:
    if not guest.trains:
        return TrainedModel(guest.name, guest.model(data.names), None)
    if data.train is None:
        raise InputError(f"{guest.name} must be trained, but {data.name} has no training part.")
    return _train(run, guest.name, guest.recipe(_recipe(run, data, name=_retinanet(run)), data.names), data)


def at_test_side(model: TrainedModel[Any], frame: Frame) -> Frame:
    """Resize a frame for the model. A given checkpoint gets torchvision's resizing, which has no antialiasing."""
    if not model.test_side:
        return frame
    return resize(frame, with_short_side(frame.shape[:2], model.test_side), antialias=not model.has_authors_weights)


def find_boxes(
    run: Run, model: TrainedModel[Any], test: Photos, file: Path, darkening: Darkening | None = None
) -> Notes:
    """Write a COCO results file. Each process takes its own share of the images."""
    if isinstance(model.model, Command | ResultsFile):
        return old_exchange.boxes(model.model, test, file)

    def read(photo: Photo) -> Frame:
        if darkening is None and not model.has_authors_weights:
            return next(photo.footage(model.test_side).frames())
        frame = next(photo.footage().frames())
        if darkening is not None:
            frame = darkening.apply(frame[None], rng_for("frozen test set", photo.name))[0]
        return at_test_side(model, frame)

    own, entries = processes.share(test.photos), list[FoundBox]()
    with model.running(run) as (module, conditions):
        for photo, frame in zip(own, track(in_parallel(read, own), "detecting", len(own)), strict=True):
            entries += result_entries(photo, test.categories, model.model.detect(module, frame), frame.shape[:2])
    everyone = [entry for share in processes.gather(entries) for entry in share]
    if processes.is_main():
        file.write_bytes(msgspec.json.encode(everyone))
    return conditions | {"images": len(test.photos)}


def detections(
    run: Run, model: TrainedModel[Any], test: Stage[Photos], darkening: Darkening | None = None
) -> Stage[Path]:
    settings = {
        "boxes": 2,
        "side": model.test_side,
        "darkening": darkening and darkening.settings,
        **model.settings(run),
    }
    return run.cache.stage(
        "predict",
        f"{model.name} on {test.label}{f' darkened by {darkening.name}' if darkening else ''}",
        settings,
        [*model.stages, test, darkening.bank if darkening else None],
        lambda folder: find_boxes(run, model, test.value, folder / "results.json", darkening),
        lambda folder: folder / "results.json",
        together=True,
        needs=model.needs,
    )


def detection_scores(run: Run, results: Stage[Path], test: Stage[Photos]) -> Stage[Scores]:
    def measure() -> Scores:
        with truth_file(test.value) as truth:
            return box_scores(truth, results.value)

    return scores_stage(run, results.label, {"COCO AP": 2}, [results, test], measure)
