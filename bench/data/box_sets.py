"""The images with boxes that a run uses: dark ones to train and test on, and bright ones to start from."""

from pathlib import Path
from typing import Any, NamedTuple

from bench.data import catalogue
from bench.data.bright_sets import bright_only_sets, bright_side, own_bright_side
from bench.data.bright_sets import coco_photos as coco_photos
from bench.data.catalogue import EMBEDDED, DataSet, Layout, Use
from bench.data.checking import checked
from bench.data.coverage import Coverage
from bench.data.embedded import camera, night_scenes, scenes
from bench.data.locations import (
    added_sets,
    declaration_of,
    layout_of,
    missing_stage,
    root_folders,
    set_folders,
    sets_with_role,
)
from bench.data.photos import Photo, Photos
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced, held_out, settings_for_real_data
from bench.media.footage import Footage
from bench.runtime.progress import say
from bench.scoring.metrics import VOC_METRICS
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown

_PROTOCOL_NOTES = {
    "coco": "",
    "voc": " mAP is VOC's at IoU 0.5, as the area under the precision envelope.",
    "voc07": " mAP11 is VOC 2007's, at IoU 0.5 and 11 recalls.",
}


class BoxData(NamedTuple):
    """One detection benchmark."""

    name: str
    names: tuple[str, ...]  # of the classes
    train: Stage[Photos] | None
    test: Stage[Photos]
    bright: Stage[Photos] | None  # training images by day, of the same classes
    about: str  # the note under its table
    is_embedded: bool = False
    test_unit: str = "images"
    detector: str | None = None  # that of every row, if not the scale's RetinaNet
    has_coco_classes: bool = True

    def overall_metrics(self) -> tuple[str, ...]:
        """Return the metrics that a table shows for the whole test set. That of the set's own protocol is first."""
        is_read = not self.is_embedded and self.test.kind != "missing"
        protocol = self.test.value.protocol if is_read else "coco"
        return (*VOC_METRICS[protocol][:1], "AP", "AP50", "AP75")

    def slices(self) -> list[str]:
        """Return the names of the groups of test images that are also scored apart, such as `light_low`."""
        if self.is_embedded or self.test.kind == "missing":
            return []
        groups = {group for photo in self.test.value.photos for group in (photo.slices or {}).items()}
        return [f"{key}_{value}" for key, value in sorted(groups)]

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.test.value.coverage(self.name, self.test_unit)


class _PartsInUse(NamedTuple):
    train: Photos | None
    test: Photos


def _scene_of(photo: Photo) -> str:
    """Return the name by which an image is held out: its scene's, or its own if it has no scene."""
    return photo.name if photo.scene is None else f"scene {photo.scene!r}"


def _read_parts(
    run: Run, layout: Layout, root: Path, test_images: int | None, benchmark: str | None = None
) -> _PartsInUse:
    """Return the images that the run trains and tests on, by its scale and --validation."""
    options: dict[str, Any] = {}
    if layout.has_val_part:
        options["validation"] = run.validation
    if benchmark:
        options["benchmark"] = benchmark
    train: Photos | None
    test: Photos | None
    train, test = layout.read(root, **options)
    if test is None or (run.validation and not layout.has_val_part):
        if train is None:
            raise InputError("--validation needs a detection set with a training or a val part.")
        split = held_out(train.photos, _scene_of)
        test = train._replace(photos=split.test)
        train = train._replace(photos=split.train)
    if train is not None:
        train = train._replace(photos=evenly_spaced(train.photos, run.settings.train_images), uncut=train.photos)
    scored = evenly_spaced(test.photos, test_images)
    return _PartsInUse(train, test._replace(photos=scored, uncut=test.photos))


def embedded(run: Run) -> BoxData:
    """Return the embedded night scenes, which are generated on first use."""
    counts = (run.settings.train_images or 600, run.settings.test_images or 200)

    def read(folder: Path) -> dict[str, _PartsInUse]:
        limit = run.settings.test_images
        return {light: _read_parts(run, catalogue.COCO_BOXES, folder / light, limit) for light in ("dark", "bright")}

    generated = run.cache.stage(
        "scenes",
        "the embedded night scenes",
        {"night": night_scenes.VERSION, "camera": camera.VERSION, "counts": counts},
        [],
        lambda folder: night_scenes.write_night_scenes(folder, *counts),
        read,
    )

    def view(light: str, part: str) -> Stage[Photos]:
        def photos() -> Photos:
            parts = generated.value[light]
            return parts.test if part == "test" else parts.train or Photos([], [])

        name = f"{light} scenes, {part}"
        return run.cache.view("data", name, {"name": name, "validation": run.validation}, [generated], photos)

    about = (
        "Stand-in for NOD: stills of the embedded scenes through a simulated camera, partly in shadow. An object is "
        f"extreme if it gets less than {night_scenes.EXTREME_BELOW:.0%} of the light."
    )
    return BoxData(
        name="scenes-night",
        names=scenes.CLASSES,
        train=view("dark", "training"),
        test=view("dark", "test"),
        bright=view("bright", "training"),
        about=about,
        is_embedded=True,
    )


def _from_folder(run: Run, data_set: DataSet, root: Path, benchmark: str | None = None) -> BoxData:
    name = catalogue.benchmark_name(data_set, benchmark) if benchmark else data_set.name
    parts = _read_parts(run, data_set.layout, root, settings_for_real_data(run).test_images, benchmark)
    test = checked(run.cache, f"{name}/test", parts.test)
    about = data_set.about or f"The images and boxes of {name}, scored at full size."
    if benchmark and benchmark in data_set.layout.notes:
        about += f" {data_set.layout.notes[benchmark]}"
    about += _PROTOCOL_NOTES[parts.test.protocol]
    if any(photo.scene for photo in parts.test.photos):
        about += " Intervals leave out whole scenes."
    train = None
    bright = None
    if parts.train:
        train = checked(run.cache, f"{name}/train", parts.train)
        bright = own_bright_side(run, data_set, root, benchmark, parts.test.names)
        bright = bright or bright_side(run, data_set, parts.train, parts.test)
        if bright and (data_set.bright or data_set.layout.has_bright_side):
            about += f" The bright images are {bright.label}."
    unit = data_set.test_unit or "images"
    detector = data_set.detectors.get(run.scale.models)
    return BoxData(
        name,
        parts.test.names,
        train,
        test,
        bright,
        about,
        test_unit=unit,
        detector=detector,
        has_coco_classes=data_set.has_coco_classes,
    )


def _usual_benchmark(layout: Layout, root: Path) -> str | None:
    """Return the first of a layout's benchmarks that a folder has, or None if the layout names none."""
    if layout.open is not None and len(layout.benchmarks) > 1:
        return str(next(iter(layout.open(root))))
    return next(iter(layout.benchmarks), None)


def _benchmark(run: Run, data_set: DataSet, benchmark: str | None = None) -> BoxData:
    """Return a benchmark of a data set, by default its first. If the set is missing, its stages say where to get it."""
    if data_set.name in set_folders(run):
        root = set_folders(run)[data_set.name]
        return _from_folder(run, data_set, root, benchmark or _usual_benchmark(data_set.layout, root))
    name = benchmark or next(iter(data_set.layout.benchmarks), data_set.name)
    lacking = missing_stage(run, data_set)
    return BoxData(name, data_set.classes, lacking, lacking, coco_photos(run, "train", ()), "")


def _benchmarks_of(data_set: DataSet) -> dict[str, str | None]:
    """Return the layout's name for each benchmark that a user can name, or None for the set's usual one."""
    benchmarks = data_set.layout.benchmarks
    return {catalogue.benchmark_name(data_set, name): name for name in benchmarks} or {data_set.name: None}


def _named(run: Run, name: str) -> BoxData:
    """Return what --set det_data names: the embedded scenes, a benchmark, or any folder of boxes in --data."""
    if name == EMBEDDED:
        return embedded(run)
    declared = [declaration_of(run, data_set.name) for data_set in catalogue.declared_for(catalogue.DETECTION)]
    known = [EMBEDDED]
    for data_set in (*declared, *added_sets(run, catalogue.DETECTION)):
        benchmarks = _benchmarks_of(data_set)
        if name in benchmarks:
            return _benchmark(run, data_set, benchmarks[name])
        known += benchmarks
    folders = root_folders(run)
    for folder_name, folder in folders.items():
        if f"{name.lower()}-".startswith(f"{folder_name}-"):
            layout = layout_of(run, folder)
            # COCO's reader says what a folder of no known layout lacks.
            data_set = catalogue.user_set(folder_name, layout if layout and layout.open else catalogue.COCO_BOXES)
            benchmarks = _benchmarks_of(data_set)
            if name.lower() in benchmarks:
                return _from_folder(run, data_set, folder, benchmarks[name.lower()])
    raise unknown("detection set", name, dict.fromkeys([*known, *folders]))


def _first_with_images(run: Run, data_set: DataSet) -> BoxData | None:
    """Return a set's benchmark. If a published set has only its annotations, return its stand-in's, or else None."""
    try:
        return _benchmark(run, data_set)
    except NoImages as error:
        if data_set.use is not Use.REQUIRED or not run.scale.has_stand_ins:
            raise
        say(f"{error} A stand-in serves.")
    stand_ins = [other for other in catalogue.with_stand_ins(data_set)[1:] if other.name in set_folders(run)]
    return _benchmark(run, stand_ins[0]) if stand_ins else None


def _find(run: Run) -> list[BoxData]:
    if run.settings.det_data is not None:
        return [_named(run, run.settings.det_data)]
    bright_only = bright_only_sets(run)
    data_sets = [data_set for data_set in sets_with_role(run, catalogue.DETECTION) if data_set.name not in bright_only]
    if not run.scale.has_stand_ins:
        data_sets = [data_set for data_set in data_sets if data_set.use is not Use.STAND_IN]
        data_sets = data_sets or catalogue.required_for(catalogue.DETECTION)
    benchmarks = [benchmark for data_set in data_sets if (benchmark := _first_with_images(run, data_set))]
    return benchmarks or [embedded(run)]


def box_data(run: Run) -> list[BoxData]:
    """Return the detection benchmarks: the one that --set names, else all that are present, else the embedded one."""
    return run.once("box data", lambda: _find(run))


def footage_at(photos: Stage[Photos], side: int | None) -> Stage[list[Footage]]:
    """Return the images without their boxes, to be read with a short side of `side`."""

    def footage() -> list[Footage]:
        return [photo.footage(side) for photo in photos.value.photos]

    return photos.cache.view("frames", photos.label, {"side": side}, [photos], footage)
