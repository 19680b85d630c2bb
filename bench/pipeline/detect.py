"""Object detection: train, detect, score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from adapters import detector_recipes, registry
from adapters.detectors import Restorer
from adapters.errors import InputError, unknown
from adapters.exchange import Command, Given
from adapters.phases import Phase
from adapters.protocols import BoxSample, DetectionModel, EnhanceSample, Frame, Recipe
from bench import methods, processes
from bench.data.photos import Photo, Photos, result_entries
from bench.media.images import resize, with_short_side
from bench.pipeline import clips, darkened, exchange
from bench.pipeline.box_data import BoxData, embedded, footage_at
from bench.pipeline.cache import Notes, Stage
from bench.pipeline.dark_data import DarkFootage
from bench.pipeline.darkened import Darkening
from bench.pipeline.scores import scores_stage, truth_file
from bench.pipeline.setup import Setup
from bench.pipeline.training import Feed, Trained, imported, trained
from bench.progress import track
from bench.scoring.coco_json import FoundBox
from bench.scoring.estimates import Scores
from bench.scoring.objects import box_scores
from bench.seeds import derive, rng_for
from bench.threads import in_parallel


def _retinanet(setup: Setup) -> str:
    return f"retinanet-{setup.backbones.cnn}"


def base_name(setup: Setup) -> str:
    """The detector of every row."""
    name = setup.scale.detector or _retinanet(setup)
    if not registry.is_detector(name):
        raise unknown("detector", name, [*registry.DETECTORS, f"{registry.HUB_PREFIX}OWNER/NAME"])
    return name


def samples(
    model: DetectionModel, photos: Sequence[Photo], phase: Phase, darkening: Darkening | None, seed: int
) -> Callable[[int], BoxSample]:
    """The images and their geometry follow from the seed alone, so every row sees the same ones."""

    def sample(index: int) -> BoxSample:
        cut = clips.boxed_image(clips.in_turn(photos, seed, index), phase, rng_for(seed, "clip", index))
        if darkening is not None:
            cut = cut._replace(image=darkening.apply(cut.image[None], rng_for(seed, "dark", index))[0])
        return model.augment(cut, rng_for(seed, "augment", index))

    return sample


def trained_restorer(setup: Setup, bright: Stage[Photos] | None) -> Trained[Restorer]:
    """NOD's U-Net, pre-trained on any bright images."""
    source = bright or embedded(setup).bright
    assert source is not None

    def feed(model: Restorer, phase: Phase) -> Feed:
        seed = derive(setup.seed, phase.name)

        def sample(index: int) -> EnhanceSample:
            rng, photo = rng_for(seed, "clip", index), clips.in_turn(source.value.photos, seed, index)
            return model.sample(clips.read_crop(photo.footage(), [0], phase.crop, (rng.random(), rng.random()))[0], rng)

        return Feed(source.label, {}, [source], lambda: sample)

    return trained(setup, "unet", detector_recipes.restorer("unet", setup.scale_name), feed)


def _train(
    setup: Setup,
    name: str,
    recipe: Recipe[Any],
    data: BoxData,
    darkening: Darkening | None = None,
    parts: Sequence[Stage[Path] | None] = (),
) -> Trained[Any]:
    def feed(model: DetectionModel, phase: Phase) -> Feed:
        used = darkening if phase.dark else None
        photos = data.train if phase.dark and used is None else data.bright
        assert photos is not None
        return Feed(
            photos.label + (f", darkened by {used.name}" if used else ""),
            used.settings if used else {},
            [photos, used.bank if used else None, *(parts if phase.dark else ())],
            lambda: samples(model, photos.value.photos, phase, used, derive(setup.seed, phase.name)),
            parts if phase.dark else (),
        )

    steps = tuple(step for step in recipe.steps if step.phase.dark or data.bright)
    recipe = msgspec.structs.replace(recipe, steps=steps, checkpoint=name if name in setup.weights else None)
    return trained(setup, name, recipe, feed, lambda: len(data.names))


def _recipe(setup: Setup, data: BoxData, variant: str = "fine-tuned", name: str | None = None) -> Recipe[Any]:
    return detector_recipes.recipe(name or base_name(setup), setup.scale_name, data.names, variant)


def fine_tuned(setup: Setup, data: BoxData, variant: str = "fine-tuned", name: str | None = None) -> Trained[Any]:
    parts = [trained_restorer(setup, data.bright).weights] if detector_recipes.VARIANTS[variant].pretrain else []
    return _train(setup, name or base_name(setup), _recipe(setup, data, variant, name), data, parts=parts)


def on_darkened(setup: Setup, data: BoxData, synthesizer: str) -> Trained[Any]:
    """The synthesizer sees the dark training images, but not their labels."""
    recipe = _recipe(setup, data)
    assert data.train is not None and data.bright is not None and recipe.test_side is not None
    dark = DarkFootage(data.name, footage_at(data.train, recipe.test_side), True)
    clean = footage_at(data.bright, recipe.test_side)
    return _train(
        setup, base_name(setup), recipe, data, darkened.darkening(setup, synthesizer, dark, clean, recipe.test_side)
    )


def bright_start(setup: Setup, data: BoxData) -> Trained[Any] | None:
    recipe = _recipe(setup, data)
    steps = tuple(step for step in recipe.steps if not step.phase.dark)
    return (
        _train(setup, base_name(setup), msgspec.structs.replace(recipe, steps=steps), data)
        if steps and data.bright
        else None
    )


def off_the_shelf(setup: Setup, name: str, names: tuple[str, ...]) -> Trained[Any] | None:
    """A detector as it was published, answering with those of its classes that have these names."""
    if (ready := detector_recipes.ready(name, setup.scale_name, names, given=name in setup.weights)) is None:
        return None
    model, side = ready
    return (
        replace(imported(setup, name, model), test_side=side)
        if name in setup.weights
        else Trained(name, model, None, test_side=side)
    )


def guest_detector(setup: Setup, guest: methods.Guest, data: BoxData) -> Trained[Any]:
    if not guest.trains:
        return Trained(guest.name, guest.model(data.names), None)
    if data.train is None:
        raise InputError(f"{guest.name} must be trained, but {data.name} has no training part.")
    return _train(setup, guest.name, guest.recipe(_recipe(setup, data, name=_retinanet(setup)), data.names), data)


def at_test_side(model: Trained[Any], frame: Frame) -> Frame:
    """Resize a frame for the model. A given checkpoint gets torchvision's resizing, which has no antialiasing."""
    if not model.test_side:
        return frame
    return resize(frame, with_short_side(frame.shape[:2], model.test_side), antialias=not model.has_authors_weights)


def find_boxes(
    setup: Setup, model: Trained[Any], test: Photos, file: Path, darkening: Darkening | None = None
) -> Notes:
    """Write a COCO results file. Each process takes its own share of the images."""
    if isinstance(model.model, Command | Given):
        return exchange.boxes(model.model, test, file)

    def read(photo: Photo) -> Frame:
        if darkening is None and not model.has_authors_weights:
            return next(photo.footage(model.test_side).frames())
        frame = next(photo.footage().frames())
        if darkening is not None:
            frame = darkening.apply(frame[None], rng_for("frozen test set", photo.name))[0]
        return at_test_side(model, frame)

    own, entries = processes.share(test.photos), list[FoundBox]()
    with model.running(setup) as (module, conditions):
        for photo, frame in zip(own, track(in_parallel(read, own), "detecting", len(own)), strict=True):
            entries += result_entries(photo, test.categories, model.model.detect(module, frame), frame.shape[:2])
    everyone = [entry for share in processes.gather(entries) for entry in share]
    if processes.is_main():
        file.write_bytes(msgspec.json.encode(everyone))
    return conditions | {"images": len(test.photos)}


def detections(
    setup: Setup, model: Trained[Any], test: Stage[Photos], darkening: Darkening | None = None
) -> Stage[Path]:
    settings = {
        "boxes": 2,
        "side": model.test_side,
        "darkening": darkening and darkening.settings,
        **model.settings(setup),
    }
    return setup.cache.stage(
        "predict",
        f"{model.name} on {test.label}{f' darkened by {darkening.name}' if darkening else ''}",
        settings,
        [*model.stages, test, darkening.bank if darkening else None],
        lambda folder: find_boxes(setup, model, test.value, folder / "results.json", darkening),
        lambda folder: folder / "results.json",
        together=True,
        needs=model.needs,
    )


def detection_scores(setup: Setup, results: Stage[Path], test: Stage[Photos]) -> Stage[Scores]:
    def measure() -> Scores:
        with truth_file(test.value) as truth:
            return box_scores(truth, results.value)

    return scores_stage(setup, results.label, {"COCO AP": 2}, [results, test], measure)
